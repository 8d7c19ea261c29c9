"""turngraph prune."""

from turngraph.cli import options, retention_flags
from turngraph.cli.connection import open_runtime
from turngraph.cli.output import say, say_json
from turngraph.model.refusal import Refusal


def prune(
    store: options.Store = None,
    max_captures: retention_flags.MaxCaptures = None,
    max_errors: retention_flags.MaxErrors = None,
    max_count: retention_flags.MaxCount = None,
    max_bytes: retention_flags.MaxBytes = None,
    max_age: retention_flags.MaxAge = None,
    as_json: options.Json = False,
) -> None:
    """Drop what is over the limits now, and give the space back. A server may be running.

    The limits are those of the store's last server. Flags change them for this pass only.
    """
    from turngraph.store.retention import pruning
    from turngraph.store.retention.policy import stored_policy

    flags = (max_captures, max_errors, max_count, max_bytes, max_age)
    with open_runtime(store) as runtime:
        with runtime.store.read() as reader:
            stored = stored_policy(reader)
        if not stored and all(flag in (None, []) for flag in flags):
            message = "No server has set limits on this store. Give one, such as --max-age 30d."
            raise Refusal("NO_LIMITS", message, "--store")
        before = runtime.store.bytes_on_disk()
        dropped = pruning.prune(runtime.store, retention_flags.with_flags(stored, *flags))
        after = runtime.store.bytes_on_disk()
    if as_json:
        return say_json({"dropped": dropped, "bytesBefore": before, "bytesAfter": after})
    counts = ", ".join(f"{count:,} from {tier}" for tier, count in dropped.items())
    say(f"Dropped {counts}." if dropped else "Nothing is over the limits.")
    say(f"{runtime.store.name} took {before / 1e6:.1f} MB, and takes {after / 1e6:.1f} MB.")
