"""The graph's description of itself."""

from datetime import datetime

from turngraph.live.context import Context
from turngraph.live.registry import resolver
from turngraph.model.base import Record


class Graph(Record):
    """The graph that this process serves: what can be queried, and which source it was built from."""

    generation: int
    """Counts the graphs that this process has served, from 1. Each reload adds one."""
    built_at: datetime
    """When this generation was built from source."""


@resolver(on="Query")
def graph(context: Context) -> Graph:
    """The graph itself: search its attributes, and see whether it matches your source."""
    return Graph(generation=context.graph.generation, built_at=context.graph.built_at)


@resolver(on="Graph")
def fingerprint(_: Graph, context: Context) -> str:
    """Covers the schema and the resolvers' source."""
    return context.graph.fingerprint
