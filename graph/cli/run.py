"""turngraph run."""

import os
import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from turngraph.api.remote import RemoteServer
from turngraph.cli import options
from turngraph.cli.connection import ask
from turngraph.cli.error_lines import error_lines
from turngraph.cli.output import warn
from turngraph.model.refusal import Refusal

# Whatever follows the command's name is the command's own, with or without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}

_COUNTS = (
    "query($since: DateTime) { turns(since: $since) { totalCount } captures(since: $since) { totalCount } }"
)


def run(
    command: Annotated[list[str], Argument(metavar="-- CMD…", help="The agent and its arguments.")],
    url: options.Url = None,
    store: options.Store = None,
    ca_bundle: Annotated[
        Path | None, Option(metavar="FILE", help="More certificates to trust upstream.")
    ] = None,
) -> None:
    """Run an agent with its model calls recorded, and name any that failed."""
    from turngraph.cli.launcher.agents import plan_launch
    from turngraph.cli.launcher.bypasses import likely_bypass
    from turngraph.cli.launcher.child import run_child
    from turngraph.cli.launcher.servers import server_for
    from turngraph.model.base import now

    plan = plan_launch(command, os.environ, Path.cwd())
    for caution in plan.cautions:
        warn(f"turngraph: {caution}")
    with server_for(plan, url, store, ca_bundle) as recording:
        began = now()
        try:
            code = run_child(plan.redirect(recording.routes))
        except OSError as error:
            warn(f"turngraph: CANNOT_RUN at {command[0]}: {error.strerror}. Check the command and your PATH.")
            # The codes that a shell gives.
            raise Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
        try:
            warn(_report(recording.server, began, recording.flags, likely_bypass(plan, os.environ)))
        except Refusal as refusal:
            warn(f"turngraph: The command has ended, but its record cannot be read. {refusal.message}")
    raise Exit(code)


def _report(server: RemoteServer, began: datetime, flags: list[str], bypass: str) -> str:
    counts = ask(server, _COUNTS, {"since": began.isoformat()})
    calls, turns = counts["captures"]["totalCount"], counts["turns"]["totalCount"]
    failures, lines = error_lines(server, began)
    if turns == 0:
        others = f" (other requests: {calls})" if calls else ""
        return "\n".join([f"turngraph: No model call was recorded{others}. {bypass}", *lines])
    summary = f"turngraph: Recorded {calls} {'call' if calls == 1 else 'calls'}"
    if failures == 0:
        return f"{summary}; none failed."
    explain = shlex.join(["turngraph", "explain", *flags])
    return "\n".join([f"{summary}; {failures} failed:", *lines, f"For the cause of the last, run: {explain}"])
