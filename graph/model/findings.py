"""Findings: what a debugging run concluded, and the drafts that lead to them."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from turngraph.model.base import ID, Internal, Long, Record


class FindingKind(StrEnum):
    """SINGLE: one answer. PANEL: an answer through each lens in order, then a synthesis."""

    SINGLE = "SINGLE"
    PANEL = "PANEL"


class DraftStatus(StrEnum):
    """OPEN awaits an answer. EXHAUSTED has no attempts left. DONE, EXHAUSTED and EXPIRED are final."""

    OPEN = "OPEN"
    NEEDS_CORRECTION = "NEEDS_CORRECTION"
    NEEDS_REVIEW = "NEEDS_REVIEW"
    DONE = "DONE"
    EXHAUSTED = "EXHAUSTED"
    EXPIRED = "EXPIRED"


class IfExists(StrEnum):
    """What a commit does when its subject has a finding already."""

    REFUSE = "REFUSE"
    APPEND = "APPEND"
    OVERWRITE = "OVERWRITE"


class Citation(Record):
    """One piece of evidence: a place in a capture, or a dispatch entry."""

    capture_id: ID | None = None
    """The cited capture, which retention keeps whole for as long as the finding."""
    side: str | None = None
    """request or response."""
    pointer: str | None = None
    """JSON Pointer into that side's body, or into the entry's data; empty for the whole."""
    seq: Long | None = None
    """The cited dispatch entry, which retention keeps for as long as the finding."""
    excerpt: str
    """What was there, masked and cut to 1,000 code points. It outlasts what it cites."""
    session_id: Internal[str | None] = None


class FindingNote(Record):
    """One accepted answer."""

    at: datetime
    """When it was submitted."""
    author: str
    """Who wrote it, in their own word."""
    lens: str | None = None
    """The lens of a panel that it looked through; null for a conclusion."""
    summary: str
    """What was found, in a sentence or two."""
    cause: str | None = None
    """Why it happened."""
    fix: str | None = None
    """What to change."""
    evidence: list[Citation]
    """What it cites."""


class Finding(Record):
    """What a debugging run concluded about an error, a turn or a session. A subject has at most one."""

    id: ID
    """turngraph's id for the finding. Appending and overwriting keep it."""
    at: datetime
    """When it was last committed to."""
    kind: FindingKind
    """How its latest conclusion was reached."""
    subject_type: str
    """ApiError, Turn or Session."""
    subject_id: ID
    """The id of what it is about."""
    signature: str | None = None
    """That of the failure it explains. A later failure with this signature shows the finding."""
    summary: str
    """The latest conclusion."""
    author: str
    """Who wrote the latest conclusion."""
    origin: str
    """The host name of the machine that it was committed on."""
    mirrored: bool = False
    """True if it is a copy from another store, where its subject and evidence are."""
    notes: list[FindingNote]
    """Every accepted answer with its cause, fix and evidence, oldest first."""
    session_id: Internal[str | None] = None
    awaits_mirror: Internal[bool] = False


class Correction(Record):
    """One thing to mend in an answer."""

    code: str
    """What is wrong, such as BAD_ANSWER, NO_SUCH_CAPTURE, NO_SUCH_POINTER or FINDING_EXISTS."""
    path: str
    """JSON Pointer into the answer."""
    message: str
    """The cause and the remedy."""


class Lens(Record):
    name: str
    question: str


class Draft(Record):
    """A finding on its way. It is served as a FindingEnvelope."""

    id: str
    at: datetime
    expires_at: datetime
    kind: FindingKind
    status: DraftStatus = DraftStatus.OPEN
    subject_type: str
    subject_id: str
    session_id: str | None = None
    signature: str | None = None
    # What was known of the subject when the draft was opened.
    brief: str
    author: str
    needs_review: bool
    attempts_left: int
    if_exists: IfExists = IfExists.REFUSE
    lenses: list[Lens]
    accepted: list[FindingNote] = []  # noqa: RUF012  (pydantic copies defaults)
    # The latest answer that was not accepted, and why not.
    answer: Any = None
    corrections: list[Correction] = []  # noqa: RUF012
    finding_id: str | None = None

    @property
    def lens(self) -> Lens | None:
        """The lens that is next to be answered; None when the conclusion is."""
        return self.lenses[len(self.accepted)] if len(self.accepted) < len(self.lenses) else None

    def status_at(self, moment: datetime) -> DraftStatus:
        settled = self.status in (DraftStatus.DONE, DraftStatus.EXHAUSTED)
        return DraftStatus.EXPIRED if moment >= self.expires_at and not settled else self.status


def citations_in(notes: list[FindingNote]) -> list[Citation]:
    return [citation for note in notes for citation in note.evidence]
