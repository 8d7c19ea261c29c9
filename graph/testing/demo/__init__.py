"""Scripted agents whose traffic fills every part of the graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count

import httpx2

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


def play(server_url: str, provider: ScriptedProvider) -> None:
    """Play the sessions that end, through a server whose preset upstreams are all this provider."""
    with stage_at(server_url, provider) as stage:
        play_on(stage)


@contextmanager
def stage_at(server_url: str, provider: ScriptedProvider) -> Iterator[Stage]:
    with httpx2.Client(base_url=server_url, trust_env=False, timeout=60) as http:
        yield Stage(http, provider, _free_suffix(http))


def play_on(stage: Stage) -> None:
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
