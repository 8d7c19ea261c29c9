"""Record an LLM agent's runtime and query it as one GraphQL graph.

What `__all__` lists is the whole public surface, beside `turngraph.testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turngraph.live.context import Context
    from turngraph.live.registry import resolver
    from turngraph.model.refusal import Refusal

__all__ = ["Context", "Refusal", "resolver"]

# Each is imported on first use, so that the command line starts quickly.
_HOMES = {
    "Context": "live.context",
    "Refusal": "model.refusal",
    "resolver": "live.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'turngraph' has no attribute {name!r}")
    return getattr(import_module(f"turngraph.{_HOMES[name]}"), name)
