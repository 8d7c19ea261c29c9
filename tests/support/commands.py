"""The command line as users run it: in a process of its own."""

import re
import subprocess
import sys
from contextlib import contextmanager

from support.service import Service
from turngraph.intake.upstreams import PRESETS

TURNGRAPH = [sys.executable, "-m", "turngraph"]


def turngraph(*arguments, **options):
    command = [*TURNGRAPH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@contextmanager
def server_process(store, provider, *arguments, **options):
    """`turngraph serve` on a free port. The service's `process` is the server's."""
    upstreams = [f"--upstream={name}={provider.url}" for name in PRESETS]
    command = [*TURNGRAPH, "serve", "--port=0", f"--store={store}", *upstreams, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())
            assert address, f"The server exited with {process.wait()}."
            service = Service(address[0], provider)
            service.process = process
            with service.http:
                yield service
        finally:
            process.terminate()
