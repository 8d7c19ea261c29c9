"""Real files, with the figures that were counted in them by other means."""

import json
from pathlib import Path

import pytest

from support.recorded import Recorded

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())["files"] if SAMPLES.is_dir() else {}
# Figures of the file itself, or of ways to miscount it, rather than of what it records.
NOT_RECORDED = {
    *("lines", "spans", "assistant_lines", "parse_only", "note"),
    *("output_tokens_if_not_deduplicated", "last_cumulative", "on_the_wire"),
}

pytestmark = pytest.mark.skipif(not EXPECTED, reason="../shared/samples is not beside this checkout")


def figures(recorded):
    usage = recorded.usage()
    turns = recorded.listed(None, "turns", "outcome session { parent { id } }")
    replies = [turn for turn in turns if turn["outcome"] == "OK"]
    calls = recorded.listed(None, "toolCalls", "failed")
    messages = recorded.listed(None, "messages", "role turn { outcome } parts { kind }")
    parts = [(part["kind"], message["turn"]) for message in messages for part in message["parts"]]
    return {
        "replies": len(replies),
        "sidechain_replies": sum(turn["session"]["parent"] is not None for turn in replies),
        "aborted": sum(turn["outcome"] == "ABORTED" for turn in turns),
        "tool_calls": len(calls),
        "tool_errors": sum(call["failed"] for call in calls),
        "tool_results": sum(kind == "TOOL_RESULT" for kind, _ in parts),
        "tool_calls_in_failed_replies": sum(
            kind == "TOOL_CALL" and turn["outcome"] != "OK" for kind, turn in parts
        ),
        "api_errors": len(recorded.errors()),
        "compactions": len(recorded.logged("session.compacted")),
        "input_tokens_total": usage["inputTokens"],
        "input_tokens_uncached": usage["inputTokens"] - usage["cacheReadTokens"] - usage["cacheWriteTokens"],
        "cache_read_tokens": usage["cacheReadTokens"],
        "cache_write_tokens": usage["cacheWriteTokens"],
        "output_tokens": usage["outputTokens"],
    }


@pytest.mark.parametrize("name", EXPECTED or ["absent"])
def test_every_figure_matches_even_after_a_second_import(service, name):
    recorded, path = Recorded(service.runtime), SAMPLES / name
    for _ in range(2):
        if name.startswith("otlp/"):
            media_type = "application/json" if path.suffix == ".json" else "application/x-protobuf"
            response = service.http.post(
                "/v1/traces", content=path.read_bytes(), headers={"content-type": media_type}
            )
            assert response.status_code == 200
        else:
            (report,) = recorded.load(path)
            assert (report.refusal, report.problems) == (None, [])

    expected = {key: value for key, value in EXPECTED[name].items() if key not in NOT_RECORDED}
    found = figures(recorded)
    assert {key: found[key] for key in expected} == expected
    recorded.audit()
