"""Forgetting, for an application: what waits in its memory goes too. No GraphQL field leads here."""

from collections.abc import Sequence
from typing import Any

from turngraph.live.runtime import Runtime
from turngraph.model.findings import Finding
from turngraph.model.refusal import Refusal
from turngraph.store.forgetting.forget import forget_session, forget_text
from turngraph.store.mirror import Mirror

_FORMS = ({"session": str}, {"text": str})


def forget(runtime: Runtime, order: Any) -> dict[str, Any]:
    """`order` is the JSON that POST /v1/forget takes, and the result what it answers."""
    given = dict(order) if isinstance(order, dict) else {}
    dry_run = given.pop("dryRun", False)
    if {name: type(value) for name, value in given.items()} not in _FORMS or not isinstance(dry_run, bool):
        raise Refusal("BAD_REQUEST", 'Send {"session": ID} or {"text": TEXT}, and perhaps "dryRun": true.')
    runtime.recorder.catch_up()
    if not dry_run:
        runtime.query_log.discard()
    if "session" in given:
        found = forget_session(runtime.store, given["session"], dry_run=dry_run)
    else:
        found = forget_text(runtime.store, given["text"], dry_run=dry_run)
    told = {name: getattr(found, name) for name in ("sessions", "sharing", "rows", "remains")}
    return told | {"mirror": _in_mirror(runtime.findings.team, found.findings, dry_run), "dryRun": dry_run}


def _in_mirror(team: Mirror | None, findings: Sequence[Finding], dry_run: bool) -> dict[str, Any] | None:
    """The findings whose copies hold it, and why they still do, if they do."""
    # One that awaits the mirror may have been copied before it was appended to.
    if not (ids := [each.id for each in findings if team or not each.awaits_mirror]):
        return None
    if team is None:
        return {"store": None, "findings": ids, "remains": "This process has no --mirror."}
    return {"store": team.name, "findings": ids, "remains": None if dry_run else team.withdraw(ids)}
