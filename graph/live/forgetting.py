"""Forgetting, for an application: what waits in its memory goes too. No GraphQL field leads here."""

from typing import Any

from turngraph.live.runtime import Runtime
from turngraph.model.refusal import Refusal
from turngraph.store.forgetting.forget import forget_session, forget_text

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
    return vars(found) | {"dryRun": dry_run}
