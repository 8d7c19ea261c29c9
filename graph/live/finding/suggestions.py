"""Names the real attributes nearest to one that a query guessed, on whichever type they live."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from turngraph.live.finding.index import Route
from turngraph.live.finding.ranking import spelled
from turngraph.live.finding.selections import nested
from turngraph.live.graph import LiveGraph

_MOST = 4
_FARTHEST = 4
# What other GraphQL servers call the items of a page.
_ITEMS = ("edges", "items", "results", "data")


@dataclass(frozen=True)
class Suggestion:
    from_root: Route
    # From the type where the guess was made, if that is a short way.
    from_here: Route | None

    def __str__(self) -> str:
        coordinate = self.from_root[-1].coordinate
        if self.from_here:
            return f"{coordinate} (here: {nested(self.from_here)})"
        return f"{coordinate} (from the root: {nested(self.from_root)})"

    def as_json(self) -> dict[str, Any]:
        path = [step.coordinate for step in self.from_root]
        return {"coordinate": path[-1], "path": path}


def nearest_attributes(graph: LiveGraph, type_name: str, guess: str) -> list[Suggestion]:
    index, guess = graph.index, guess[:100]
    if guess in _ITEMS and (nodes := index.routes.get(f"{type_name}.nodes")) and nodes[-1].is_paging:
        return [Suggestion(nodes, nodes[-1:])]
    onward = index.routes_from([type_name])
    by_words = graph.ranking.scores(guess, favour_exact=False)
    best_by_words = max(by_words.values(), default=1)
    matcher = SequenceMatcher(b=spelled(guess))
    scored = []
    for coordinate, route in index.routes.items():
        entry = route[-1]
        matcher.set_seq1(spelled(entry.name))
        spelling = matcher.ratio() if matcher.quick_ratio() >= 0.7 else 0
        likeness = max(spelling if spelling >= 0.7 else 0, 0.85 * by_words.get(entry, 0) / best_by_words)
        here = onward.get(coordinate)
        steps = sum(not step.is_paging for step in here[:-1]) + 0.3 * (len(here) - 1) if here else _FARTHEST
        if likeness >= 0.35:
            near = here if here and len(here) <= _FARTHEST + 1 else None
            scored.append((likeness - 0.08 * min(steps, _FARTHEST), Suggestion(route, near)))
    scored.sort(key=lambda pair: -pair[0])
    return [suggestion for score, suggestion in scored[:_MOST] if score >= 0.6 * scored[0][0]]


def advice(suggestions: list[Suggestion]) -> str:
    search = 'Search with `turngraph discover WORDS` or graph { attributes(matching: "…") }.'
    return f"Nearest: {'; '.join(map(str, suggestions))}." if suggestions else search
