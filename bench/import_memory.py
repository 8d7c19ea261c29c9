"""Imports generated Claude Code transcripts, and prints the peak memory and the speed for each size.

python bench/import_memory.py 100 1000     # sizes in MB
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def records(output_bytes: int) -> Iterator[dict[str, Any]]:
    """Tool calls and their outputs, without end. No two outputs are alike, so none is stored as a repeat."""
    chance = random.Random(0)
    lines = [
        f"    value_{chance.getrandbits(24):x} = compute({chance.getrandbits(16)})\n" for _ in range(20_000)
    ]
    for number in range(sys.maxsize):
        call = {
            "type": "tool_use",
            "id": f"toolu_{number}",
            "name": "Read",
            "input": {"path": f"{number}.py"},
        }
        usage = {"input_tokens": 1000, "output_tokens": 50}
        output = "".join(chance.choices(lines, k=output_bytes // len(lines[0])))
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        yield {
            "type": "assistant",
            "message": {"id": f"msg_{number}", "model": "m", "content": [call], "usage": usage},
        }
        yield {"type": "user", "message": {"content": [result]}}


def write(path: Path, megabytes: int, output_bytes: int) -> int:
    with path.open("wb") as file:
        for number, record in enumerate(records(output_bytes), 1):
            links = {"sessionId": "bench", "uuid": f"u{number}", "parentUuid": f"u{number - 1}"}
            file.write(json.dumps(record | links | {"timestamp": 1_780_000_000 + number}).encode() + b"\n")
            if file.tell() >= megabytes * 10**6:
                break
    return number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="+")
    parser.add_argument("--output-bytes", type=int, default=100_000, help="the size of one tool output")
    options = parser.parse_args()
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            path, store = Path(folder, "bench.jsonl"), Path(folder, "store.db")
            lines = write(path, megabytes, options.output_bytes)
            began = time.monotonic()
            process = subprocess.Popen([sys.executable, "-m", "turngraph", "import", path, "--store", store])
            _, status, used = os.wait4(process.pid, 0)
            if status:
                sys.exit("The import failed.")
            peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            seconds = time.monotonic() - began
            print(
                f"{megabytes} MB, {lines} lines: peak {peak / 10**6:.0f} MB, {seconds:.1f} s,"
                f" {used.ru_utime + used.ru_stime:.1f} s of CPU, store {store.stat().st_size / 10**6:.0f} MB"
            )


if __name__ == "__main__":
    main()
