"""Bundles, as `turngraph export` writes them: a header, then one event a line."""

from pathlib import Path

from turngraph.intake.loose import Fields
from turngraph.intake.transcripts.base import Format
from turngraph.intake.transcripts.journal import Journal
from turngraph.model.refusal import Refusal

MARK = "turngraphBundle"
# Raise it when an older turngraph would misread a bundle. Every earlier version must go on opening.
VERSION = 1


class _BundleReader:
    def __init__(self, path: Path, journal: Journal) -> None:
        self._path = path
        self._journal = journal

    def read(self, record: Fields) -> None:
        if MARK in record:
            # Bundles can be joined end to end, each with its header.
            _check_version(self._path, record)
        else:
            # Dispatch checks the event, and refuses one that a later version of turngraph added.
            self._journal.add({"session": None} | record)

    def flush(self) -> None:
        """Nothing is held back."""


def _check_version(path: Path, header: Fields) -> None:
    version = header[MARK]
    if type(version) is not int or version < 1:
        message = f"{path} has no valid bundle version in `{MARK}`. Export it again."
        raise Refusal("BAD_BUNDLE", message, str(path))
    if version > VERSION:
        message = (
            f"{path} is a bundle of version {version}, and this turngraph reads up to {VERSION}."
            " Upgrade turngraph to import it."
        )
        raise Refusal("BUNDLE_TOO_NEW", message, str(path))


FORMAT = Format(
    "bundle", lambda record: MARK in record, _BundleReader, lambda home, environment: [], _check_version
)
