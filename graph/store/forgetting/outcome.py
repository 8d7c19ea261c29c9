"""What forgetting came to, or would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from turngraph.model.findings import Finding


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
    # This store's own findings that held it, as they were. A mirror may have copies.
    findings: Sequence[Finding] = ()
