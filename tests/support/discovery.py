"""Reads the index through the graph, on the demo's data or any other."""

import json
from contextlib import contextmanager

from support.service import serving
from turngraph.live.context import Caller
from turngraph.live.runtime import Runtime
from turngraph.store.retention.policy import default_policy
from turngraph.testing import ScriptedProvider
from turngraph.testing.demo import play


@contextmanager
def played_demo(folder):
    store = folder / "store.db"
    with Runtime(store) as runtime, ScriptedProvider() as provider, serving(runtime, provider) as service:
        runtime.upkeep.retain(default_policy())
        play(service.url, provider)
        yield service


def unlogged(service, query, variables=None):
    """The query log is part of the graph, and must hold still while its examples are tried."""
    result = service.runtime.query(query, variables, Caller("internal"))
    assert "errors" not in result, (query, variables, result["errors"])
    return result["data"]


def graph(service, selection):
    return unlogged(service, f"{{ graph {{ {selection} }} }}")["graph"]


def everything(service, field, selection, arguments=""):
    found, after = [], None
    while True:
        paging = f"first: 200, after: {json.dumps(after)}"
        inside = f"nodes {{ {selection} }} pageInfo {{ hasNextPage endCursor }}"
        page = graph(service, f"{field}({paging} {arguments}) {{ {inside} }}")[field]
        found += page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            return found
        after = page["pageInfo"]["endCursor"]
