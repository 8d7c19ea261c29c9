"""The three questions, asking turngraph and Phoenix for the same facts."""

from collections.abc import Callable
from functools import partial

from bench.client import Client

Questions = dict[str, Callable[[], object]]

ONE_CALL, ERRORS, TURNS = "One call", "Last 20 errors", "100 turns"

_TURN = "id at endedAt outcome usage { inputTokens outputTokens }"
_SPAN = "id startTime endTime statusCode tokenCountPrompt tokenCountCompletion"
_SPANS = """query($id: ID!, $first: Int!, $filter: String) { node(id: $id) { ... on Project {
  spans(first: $first, filterCondition: $filter, sort: {col: startTime, dir: desc}) {
    edges { node { %s } } } } } }"""


def of_turngraph(client: Client) -> Questions:
    turn = client.graphql("{ turns(first: 1, outcome: OK) { nodes { id session { id } } } }")["turns"][
        "nodes"
    ][0]
    one = f"query($id: ID!) {{ turn(id: $id) {{ {_TURN} reply {{ text }} }} }}"
    many = f"query($id: ID!) {{ session(id: $id) {{ turns(first: 100) {{ nodes {{ {_TURN} }} }} }} }}"
    questions: Questions = {
        ONE_CALL: partial(client.graphql, one, id=turn["id"]),
        ERRORS: partial(client.graphql, "{ errors(first: 20) { nodes { id at message } } }"),
        TURNS: partial(client.graphql, many, id=turn["session"]["id"]),
    }
    assert len(client.graphql(many, id=turn["session"]["id"])["session"]["turns"]["nodes"]) == 100
    assert len(client.graphql("{ errors(first: 20) { nodes { id } } }")["errors"]["nodes"]) == 20
    return questions


def of_phoenix(client: Client) -> Questions:
    project = client.graphql("{ projects { edges { node { id } } } }")["projects"]["edges"][0]["node"]["id"]
    errors = partial(
        client.graphql,
        _SPANS % "id startTime statusMessage",
        id=project,
        first=20,
        filter="status_code == 'ERROR'",
    )
    turns = partial(client.graphql, _SPANS % _SPAN, id=project, first=100, filter="session.id == 'session-5'")
    spans = turns()["node"]["spans"]["edges"]
    assert (len(spans), len(errors()["node"]["spans"]["edges"])) == (100, 20)
    one = f"query($id: ID!) {{ node(id: $id) {{ ... on Span {{ {_SPAN} output {{ value }} }} }} }}"
    return {ONE_CALL: partial(client.graphql, one, id=spans[0]["node"]["id"]), ERRORS: errors, TURNS: turns}


def turngraph_calls(client: Client) -> int:
    return int(client.graphql("{ captures(outcome: OK) { totalCount } }")["captures"]["totalCount"])


def phoenix_spans(client: Client) -> int:
    projects = client.graphql("{ projects { edges { node { recordCount } } } }")["projects"]["edges"]
    return sum(project["node"]["recordCount"] for project in projects)
