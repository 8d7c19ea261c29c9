"""Scripted agents whose traffic fills every part of the graph.

with ScriptedProvider() as provider:
    ...  # start a server with the upstreams `demo_upstreams(provider)`
    play(server_url, provider)
"""

from itertools import chain, count

import httpx2

from turngraph.intake.upstreams import PRESETS
from turngraph.testing.demo.agent import Stage
from turngraph.testing.demo.coding import SESSION, fix_the_timetable
from turngraph.testing.demo.debugging import look_into_it
from turngraph.testing.demo.others import (
    forget_a_rule,
    report_by_events,
    triage_a_ticket,
    write_release_notes,
)
from turngraph.testing.provider import ScriptedProvider

__all__ = ["demo_upstreams", "play"]


def demo_upstreams(provider: ScriptedProvider) -> dict[str, str]:
    return dict.fromkeys(PRESETS, provider.url)


def play(server_url: str, provider: ScriptedProvider) -> None:
    """Play every session through the server's proxy and event route."""
    with httpx2.Client(base_url=server_url, trust_env=False, timeout=60) as http:
        stage = Stage(http, provider, _free_suffix(http))
        report_by_events(stage)
        forget_a_rule(stage)
        write_release_notes(stage)
        triage_a_ticket(stage)
        fix_the_timetable(stage)
        look_into_it(stage)


def _free_suffix(http: httpx2.Client) -> str:
    """Played again into one store, the sessions are new ones: timetable-fix-2 and so on."""

    def is_free(suffix: str) -> bool:
        query = {
            "query": "query($id: ID!) { session(id: $id) { id } }",
            "variables": {"id": SESSION + suffix},
        }
        return http.post("/graphql", json=query).json()["data"]["session"] is None

    return next(filter(is_free, chain([""], (f"-{number}" for number in count(2)))))
