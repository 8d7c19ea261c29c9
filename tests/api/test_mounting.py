import subprocess
import sys

import pytest
from starlette.testclient import TestClient

from support.agents import by_http
from support.hosting import hosted
from support.resolver_folders import constant, write_resolvers
from support.service import Service, eventually
from support.subscribers import over_events, over_socket, updates
from turngraph import Turngraph
from turngraph.testing import Conversation, Fault

ERRORS = "subscription { errors { node { status } } }"
QUERY = {"query": "{ __typename }"}
HOST = """
import socket, sys, turngraph, uvicorn
listener = socket.create_server(("127.0.0.1", 0))
app = turngraph.Turngraph(sys.argv[1]).asgi_app()
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error")).run([listener])
"""


def test_every_kind_of_route_works_under_a_prefix(local, provider):
    with hosted(local.asgi_app(upstreams={"anthropic": provider.url}), provider) as service:
        with over_socket(service, ERRORS) as by_socket, over_events(service, ERRORS) as by_events:
            response = service.call(Conversation("anthropic").user("Hello"), Fault(429, "Slow down."))
            assert updates(by_socket, 1) == updates(by_events, 1) == [{"node": {"status": 429}}]
        assert provider.requests[0].path == "/v1/messages"
        capture = response.headers["x-turngraph-capture"]
        assert service.http.get(f"/captures/{capture}/response").content == response.content
        assert (
            service.http.get("/", headers={"accept": "text/html"}, follow_redirects=True).status_code == 200
        )
        with by_http(service.url) as agent:
            assert "Slow down." in agent.call("explain")[1]


def test_events_over_http_reach_the_hosts_handlers_and_the_token_holds(local):
    local.handler("host.asked")(lambda state, event: (state, [], "answered"))
    with hosted(local.asgi_app(token="full")) as service:
        assert service.http.post("/graphql", json=QUERY).status_code == 401
        service.http.headers["authorization"] = "Bearer full"
        assert service.send({"session": "s1", "type": "host.asked"})[0]["result"] == "answered"


@pytest.mark.parametrize(
    ("client", "token", "status"), [("192.0.2.1", None, 401), ("192.0.2.1", "full", 200), ("::1", None, 200)]
)
def test_a_client_beyond_loopback_needs_a_token(local, client, token, status):
    # The test client calls the app directly, and only claims this address.
    http = TestClient(local.asgi_app(token=token), "http://localhost", client=(client, 1))
    assert http.post("/graphql", json=QUERY, headers={"authorization": "Bearer full"}).status_code == status


def test_closing_the_graph_ends_its_subscriptions(local):
    with hosted(local.asgi_app()) as service, over_events(service, ERRORS) as responses:
        local.close()
        assert list(responses) == []


def test_a_subscriber_does_not_keep_a_host_from_stopping(store_location):
    with subprocess.Popen([sys.executable, "-c", HOST, store_location], stdout=subprocess.PIPE) as host:
        try:
            service = Service(f"http://127.0.0.1:{int(host.stdout.readline())}")
            with service.http, over_events(service, ERRORS) as responses:
                host.terminate()
                assert list(responses) == []
                assert host.wait(60) is not None
        finally:
            host.kill()


def test_with_dev_a_hosts_resolvers_reload(store_location, tmp_path):
    write_resolvers(tmp_path / "mine", constant("greeting", "Hello"))
    with Turngraph(store_location, resolvers=[tmp_path / "mine"], dev=True) as graph:
        assert graph.query("{ greeting }") == {"greeting": "Hello"}
        write_resolvers(tmp_path / "mine", constant("greeting", "Bonjour"))
        assert eventually(lambda: graph.query("{ greeting }") == {"greeting": "Bonjour"})
