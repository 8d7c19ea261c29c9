import re

import pytest

from support.pruning import fail, prune_to, work
from support.service import serving


@pytest.mark.both_engines
def test_metrics_count_what_happened_in_prometheus_format(service):
    work(service, 3)
    fail(service, 429, "req_1", "other")
    prune_to(service.runtime, "captures=1")

    response = service.http.get("/metrics")

    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = dict(line.split() for line in response.text.splitlines() if not line.startswith("#"))
    assert {name.partition("{")[0] for name in samples} == set(re.findall(r"# TYPE (\w+)", response.text))
    assert int(samples["turngraph_store_bytes"]) > 0
    assert samples.items() >= {
        ("turngraph_calls_recorded_total", "4"),
        ("turngraph_calls_lost_total", "0"),
        ("turngraph_store_up", "1"),
        ("turngraph_events_total", str(len(service.nodes("dispatchLog", "seq")))),
        ('turngraph_stored_errors{kind="RATE_LIMIT"}', "1"),
        ('turngraph_retention_dropped_total{tier="captures"}', "2"),
    }


def test_metrics_need_a_token_and_the_read_only_one_will_do(runtime, provider):
    with serving(runtime, provider, token="full", read_token="reader") as service:
        assert service.http.get("/metrics").status_code == 401
        assert service.http.get("/metrics", headers={"authorization": "Bearer reader"}).status_code == 200
