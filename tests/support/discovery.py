"""Reads the index through the graph, on the demo's data or any other."""

import json
from contextlib import contextmanager

from support.service import Service
from turngraph.live.context import Caller
from turngraph.testing.demo.running import running_demo


@contextmanager
def played_demo():
    """What `turngraph demo` serves."""
    with running_demo() as demo:
        service = Service(demo.url, demo.provider, demo.runtime)
        with service.http:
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
