import json

from support.commands import turngraph
from support.requests import A
from turngraph.testing import Conversation, Fault


def test_the_latest_error_is_explained_from_a_server_or_its_store(service, store_location):
    service.call(
        Conversation(A).user(""), Fault(400, "text content blocks must be non-empty"), session="ferry-fix"
    )
    cause = "Cause: empty-content at /messages/0/content/0."

    assert cause in turngraph("explain", "--url", service.url).stdout
    assert (
        cause
        in json.loads(turngraph("explain", "ferry", "--store", store_location, "--json").stdout)["explain"]
    )
    unknown = turngraph("explain", "nothing", "--url", service.url)
    assert unknown.returncode == 2 and "NOT_FOUND" in unknown.stderr
