"""Knows forgotten sessions and texts when they are sent again."""

import hashlib
import secrets
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import sqlalchemy as sa

from turngraph.model import jsondata
from turngraph.model.base import now
from turngraph.model.erasing import map_scalars
from turngraph.model.events import Event
from turngraph.model.secrets import REDACTED
from turngraph.model.spellings import usual_spellings
from turngraph.store.reader import Reader
from turngraph.store.tables.forgotten import forgotten_sessions, forgotten_texts
from turngraph.store.writer import Writer

_SHAPE_BYTES = 5
_SALTS_TRIED = 8
_FREE_FIELDS = ("session", "data", "failure", "effects", "result")
_TEXTS = sa.select(*forgotten_texts.c["digest", "salt", "shape", "length"])
_SESSIONS = sa.select(forgotten_sessions)


class _Text(NamedTuple):
    """Hashing at every offset is slow, so `shape` says where to try: 4 salted bits of each first byte."""

    digest: bytes
    salt: bytes
    shape: bytes
    length: int

    @classmethod
    def of(cls, spelling: bytes) -> "_Text":
        salts = [secrets.token_bytes(32) for _ in range(_SALTS_TRIED)]
        shapes = {salt: spelling[:_SHAPE_BYTES].translate(_blur(salt)) for salt in salts}
        # A shape of equal values would match all along a run of spaces.
        salt = max(salts, key=lambda each: len(set(shapes[each])))
        return cls(hashlib.sha256(salt + spelling).digest(), salt, shapes[salt], len(spelling))

    def found_in(self, data: bytes) -> Iterator[bytes]:
        blurred, at = data.translate(_blur(self.salt)), -1
        while (at := blurred.find(self.shape, at + 1)) >= 0:
            if hashlib.sha256(self.salt + data[at : at + self.length]).digest() == self.digest:
                yield data[at : at + self.length]
                return


class Tombstones:
    """As they stood in one transaction."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._texts = [_Text(*row) for row in reader.rows(_TEXTS, {})]

    def texts_in(self, data: bytes) -> list[str]:
        return [found.decode(errors="replace") for text in self._texts for found in text.found_in(data)]

    def scrubbed(self, value: Any) -> Any:
        """A JSON value with no forgotten text in its strings; the value itself if it had none."""
        if not self._texts or not self.texts_in(jsondata.dumps(value)):
            return value
        return map_scalars(value, self._scrubbed_scalar)

    def scrubbed_event(self, event: Event) -> Event:
        if not self._texts:
            return event
        return event.model_copy(update={name: self.scrubbed(getattr(event, name)) for name in _FREE_FIELDS})

    def covers(self, session_id: str, at: datetime | None) -> bool:
        """Whether this session, or the one that it is a subagent of, was forgotten since `at`."""
        lineage = accumulate(session_id.split("/"), "{}/{}".format) if self._sessions and at else ()
        moments = (self._sessions.get(_session_digest(each)) for each in lineage)
        return any(moment and at and at <= moment for moment in moments)

    @cached_property
    def _sessions(self) -> dict[bytes, datetime]:
        return {row.digest: row.at for row in self._reader.execute(_SESSIONS)}

    def _scrubbed_scalar(self, value: Any) -> Any:
        found = self.texts_in(value.encode(errors="replace")) if isinstance(value, str) else []
        for text in sorted(found, key=len, reverse=True):
            value = value.replace(text, REDACTED)
        return value


def bury_text(writer: Writer, text: str) -> None:
    known = Tombstones(writer)
    for spelling in usual_spellings(text):
        if not known.texts_in(spelling):
            writer.insert(forgotten_texts, _Text.of(spelling)._asdict())


def bury_sessions(writer: Writer, session_ids: Collection[str]) -> None:
    digests = set(map(_session_digest, session_ids))
    writer.delete(forgotten_sessions, forgotten_sessions.c.digest.in_(digests))
    writer.insert(forgotten_sessions, [{"digest": digest, "at": now()} for digest in digests])


def _session_digest(session_id: str) -> bytes:
    return hashlib.sha256(session_id.encode(errors="replace")).digest()[:16]


@lru_cache(256)
def _blur(salt: bytes) -> bytes:
    return bytes(value % 16 for value in hashlib.shake_128(salt).digest(256))
