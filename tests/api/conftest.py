import pytest

import turngraph


@pytest.fixture
def local(store_location):
    with turngraph.Turngraph(store_location) as graph:
        yield graph


@pytest.fixture
def remote(service):
    with turngraph.RemoteTurngraph(service.url) as graph:
        yield graph


@pytest.fixture(params=["local", "remote"])
def graph(request):
    return request.getfixturevalue(request.param)
