"""Reads the bodies of many calls before any of them is written, one stage at a time.

A call's whole path is more code than the CPU's caches hold. One stage of it, run for call after call, is not.
"""

from collections.abc import Sequence

from turngraph.intake.received import Result
from turngraph.intake.sent import Readings, SentRequest
from turngraph.model.limits import MIB
from turngraph.store.chunks import ChunkWriter

_MOST_BYTES = 8 * MIB


class ReadAhead:
    def __init__(self, chunks: ChunkWriter) -> None:
        self.readings = Readings(chunks.splitter)
        self._chunks = chunks
        self._requests: list[SentRequest] = []
        self._results: list[Result] = []
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes >= _MOST_BYTES

    def add_request(self, sent: SentRequest) -> None:
        self._requests.append(sent)
        self._bytes += len(sent.body)

    def add_result(self, result: Result) -> None:
        self._results.append(result)
        self._bytes += len(result.body)

    def read(self) -> None:
        """It only saves time: a property that is left out is worked out when it is first needed."""
        _work_out(self._requests, SentRequest.STAGES)
        _work_out(self._results, Result.STAGES)
        for sent in self._requests:
            self._chunks.expect(*sent.pieces)
        for result in self._results:
            self._chunks.expect(*result.pieces, result.reply_piece)


def _work_out(values: Sequence[object], cached_properties: Sequence[str]) -> None:
    for name in cached_properties:
        for value in values:
            getattr(value, name)
