"""Keeps sessions a tree: every parent exists, and none descends from itself."""

from turngraph.dispatch.transaction import Applying, Transaction
from turngraph.model.records import Session
from turngraph.model.refusal import Refusal


def project_parent(applying: Applying) -> None:
    if applying.data.parent is None:
        return
    parent = applying.transaction.sessions.open(applying.data.parent, applying.at)
    if descends_from(applying.transaction, parent.record, applying.session.id):
        message = f"{applying.session.id} cannot descend from itself. Name another parent."
        raise Refusal("BAD_EVENT", message, "/data/parent")


def descends_from(transaction: Transaction, session: Session, ancestor_id: str) -> bool:
    seen = set()
    while session.id != ancestor_id and session.id not in seen and session.parent_id is not None:
        seen.add(session.id)
        session = transaction.sessions.open(session.parent_id, session.at).record
    return session.id == ancestor_id
