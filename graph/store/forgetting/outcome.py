"""What forgetting came to, or would."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Forgotten:
    # Those that go; for a text, those that held it.
    sessions: list[str]
    # Others that stay, and hold some of the same content.
    sharing: list[str]
    # By table.
    rows: Mapping[str, int]
    # Why the database's files may still hold it, if they may.
    remains: str | None = None
