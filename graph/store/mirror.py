"""Copies findings to a team's store. It runs after the commit, so it can never fail one."""

import logging
import threading
from concurrent.futures import Future

from turngraph.model.base import Record
from turngraph.model.findings import Finding
from turngraph.model.refusal import Refusal
from turngraph.model.secrets import Credentials, mask
from turngraph.store.findings import save_finding
from turngraph.store.store import Store

logger = logging.getLogger("turngraph")

# Well inside a query's time limit, so that a mirror that hangs cannot cost a commit its answer.
_PATIENCE_SECONDS = 4


class MirrorReport(Record):
    """What came of copying a finding to the team's store."""

    store: str
    """The team's store, without its password."""
    copied: bool
    """False if it was not copied. The next commit tries again."""
    reason: str | None
    """Why it was not."""


class Mirror:
    def __init__(self, source: Store, location: str) -> None:
        self._source = source
        self._location = location
        self._credentials = Credentials()
        self._name = self._credentials.strip_url(location)
        self._one_at_a_time = threading.Lock()

    def catch_up(self) -> MirrorReport:
        """Copy every finding that awaits it, those that failed before included."""
        outcome: Future[str | None] = Future()
        threading.Thread(target=lambda: outcome.set_result(self._try()), daemon=True).start()
        try:
            reason = outcome.result(_PATIENCE_SECONDS)
        except TimeoutError:
            reason = f"The store did not answer within {_PATIENCE_SECONDS} seconds."
        if reason:
            logger.warning("Findings were not mirrored to %s. %s", self._name, reason)
        return MirrorReport(store=self._name, copied=reason is None, reason=reason)

    def _try(self) -> str | None:
        try:
            with self._one_at_a_time:
                self._copy()
        except Exception as error:
            reason = error.message if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
            return mask(self._credentials.scrub_text(reason))
        return None

    def _copy(self) -> None:
        with self._source.read() as reader:
            waiting = reader.find(Finding, awaits_mirror=True)
        team = Store(self._location)
        try:
            if team.name == self._source.name:
                raise Refusal("BAD_STORE", "The mirror is this store itself. Name another.", "--mirror")
            with team.write() as writer:
                for finding in waiting:
                    save_finding(
                        writer, finding.model_copy(update={"mirrored": True, "awaits_mirror": False})
                    )
        finally:
            team.close()
        with self._source.write() as writer:
            for finding in waiting:
                # One that changed meanwhile still awaits its copy.
                if writer.get(Finding, finding.id) == finding:
                    writer.update(finding, awaits_mirror=False)
