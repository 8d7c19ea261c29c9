import resource
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.commands import server_process
from support.incidents import damage_in, event_ids, held_stream, outcomes, recorder_of
from support.pruning import work
from support.service import eventually
from turngraph.store.store import Store


@contextmanager
def full_disk(service, *_):
    """No write to any file succeeds."""
    usual = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)


@contextmanager
def locked_store(_, location, __):
    with closing(Store(location)) as store, store.write():
        yield


@contextmanager
def stopped_database(_, __, request):
    cluster = request.getfixturevalue("postgres")
    cluster.stop()
    try:
        yield
    finally:
        cluster.start()


@contextmanager
def removed_file(_, location, __):
    away = Path(location).rename(f"{location}.away")
    try:
        yield
    finally:
        away.rename(location)


def metric(service, name):
    lines = service.http.get("/metrics").text.splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"turngraph_{name} "))


ON_SQLITE, ON_POSTGRES = pytest.mark.only_on("sqlite"), pytest.mark.only_on("postgresql")
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit another process's files.")


@pytest.mark.parametrize(
    "outage",
    [
        pytest.param(full_disk, marks=[ON_SQLITE, ON_LINUX]),
        pytest.param(locked_store, marks=ON_SQLITE, id="locked_file"),
        pytest.param(locked_store, marks=ON_POSTGRES, id="locked_database"),
        pytest.param(removed_file, marks=ON_SQLITE),
        pytest.param(stopped_database, marks=ON_POSTGRES),
    ],
)
def test_an_outage_lets_calls_through_counts_the_loss_and_ends_by_itself(
    outage, store_location, provider, request
):
    event = {"session": "host", "type": "note", "id": "1"}
    with (
        server_process(store_location, provider, "--lease=1") as service,
        held_stream(service) as (gate, response),
    ):
        with outage(service, store_location, request):
            work(service, 2, "lost")
            refused = service.http.post("/v1/events", json=[event])
            assert (refused.status_code, refused.json()["errors"][0]["code"]) == (503, "STORE_UNAVAILABLE")
            eventually(lambda: metric(service, "calls_lost_total") == 2)
            assert metric(service, "store_up") == 0
            assert service.http.get("/healthz").json()["status"] == "degraded"

        eventually(lambda: service.http.get("/healthz").json()["status"] == "ok")
        work(service, 1, "after")
        assert outcomes(service) == ["RUNNING", "OK"]
        gate.set()
        assert "message_stop" in response.result().text
        assert outcomes(service) == ["OK", "OK"]
        service.send(event)
        assert event_ids(service, "host") == ["1"]
        assert "unavailable" in recorder_of(service)["lastLoss"]
        eventually(lambda: recorder_of(service)["queuedBytes"] == 0)
    assert damage_in(store_location) == []


@ON_SQLITE
@ON_LINUX
def test_an_outage_shorter_than_the_lease_loses_nothing(store_location, provider):
    with server_process(store_location, provider, "--lease=600") as service:
        with full_disk(service):
            work(service, 3)
            assert "unavailable" in eventually(lambda: recorder_of(service)["outage"])
            assert service.graphql("{ turns { totalCount } }")["extensions"]["notices"][0].startswith(
                "BEHIND"
            )

        eventually(lambda: recorder_of(service)["recordedCalls"] == 3)
        assert service.nodes("turns", "previous { number }")[-1] == {"previous": {"number": 2}}
        assert recorder_of(service)["lostCalls"] == 0
