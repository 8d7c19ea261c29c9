import pytest

from support.pruning import capture_id
from support.service import serving
from turngraph.model.refusal import Refusal
from turngraph.serve.settings import ServeSettings
from turngraph.testing import Answer, Conversation

KEY = "sk-ant-" + "api03-" + "aB3x" * 12


@pytest.fixture
def reader(runtime, provider):
    with serving(runtime, provider, token="full", read_token="reader") as service:
        service.http.headers["authorization"] = "Bearer reader"
        yield service


def test_it_reads_everything_but_unmasked_bodies(reader):
    chat = Conversation("anthropic").user(f"My key is {KEY}")
    response = reader.call(chat, Answer("Hi."), headers={"x-turngraph-token": "full"})
    path = f"/captures/{capture_id(response)}/request"

    assert reader.nodes("turns", "reply { text }") == [{"reply": {"text": "Hi."}}]
    assert "My key is" in reader.http.get(path).text
    assert KEY not in reader.http.get(path).text
    assert reader.http.get(f"{path}?raw=1").status_code == 403
    assert KEY in reader.http.get(f"{path}?raw=1", headers={"authorization": "Bearer full"}).text


@pytest.mark.parametrize(
    "path", ["/v1/events", "/v1/traces", "/proxy/anthropic/v1/messages", "/proxy/openai"]
)
def test_it_records_and_forwards_nothing(reader, path):
    response = reader.http.post(
        path, json=[{"session": "s", "type": "note"}], headers={"x-turngraph-token": "reader"}
    )

    assert (response.status_code, response.json()["errors"][0]["code"]) == (403, "READ_ONLY")
    assert reader.nodes("sessions", "id") == reader.provider.requests == []


def test_it_runs_no_mutation(reader):
    assert reader.graphql("mutation { __typename }")["errors"][0]["extensions"]["code"] == "READ_ONLY"


@pytest.mark.parametrize("token", [None, "reader"])
def test_it_needs_a_different_full_token_beside_it(token):
    with pytest.raises(Refusal, match="different full one"):
        ServeSettings(token=token, read_token="reader")
