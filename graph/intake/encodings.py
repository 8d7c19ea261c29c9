"""Undoes HTTP content encodings, piece by piece, and never past a limit."""

import zlib
from collections.abc import Callable, Iterator

import brotli
import zstandard

from turngraph.model import limits

Inflate = Callable[[bytes], Iterator[bytes]]

_STEP = 256 * 1024
# zstd has no output limit, and can grow 32,000-fold: feed it little at a time.
_ZSTD_INPUT_STEP = 256


class Undecodable(ValueError):
    pass


class TooLarge(Undecodable):
    pass


class Decoder:
    def __init__(self, content_encoding: str | None, limit: int = limits.BODY_BYTES) -> None:
        names = [name.strip().lower() for name in (content_encoding or "").split(",")]
        self._names = [name for name in reversed(names) if name not in ("", "identity")]
        self._stages = [_INFLATERS[name]() for name in self._names if name in _INFLATERS]
        self._limit = limit
        self._sizes = [0] * len(self._stages)

    def feed(self, data: bytes) -> bytes:
        if len(self._stages) != len(self._names):
            raise Undecodable(
                f"Content-Encoding {', '.join(self._names)} is none of gzip, deflate, br and zstd."
            )
        for position, inflate in enumerate(self._stages):
            pieces = []
            try:
                for piece in inflate(data):
                    self._sizes[position] += len(piece)
                    if self._sizes[position] > self._limit:
                        raise TooLarge(
                            f"Decompressed, the body passes the limit of {self._limit // limits.MIB} MiB."
                        )
                    pieces.append(piece)
            except (zlib.error, zstandard.ZstdError, brotli.error) as error:
                raise Undecodable(f"The body is not valid {self._names[position]}: {error}.") from error
            data = b"".join(pieces)
        return data


def _zlib() -> Inflate:
    stream = None

    def inflate(data: bytes) -> Iterator[bytes]:
        nonlocal stream
        piece = b""
        while data or len(piece) == _STEP:
            if stream is None or stream.eof:
                if not data:
                    return
                # Some servers send "deflate" without its zlib header.
                has_header = data[0] == 0x1F or data[0] & 0x0F == 8
                stream = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
            yield (piece := stream.decompress(data, _STEP))
            data = stream.unused_data if stream.eof else stream.unconsumed_tail

    return inflate


def _zstd() -> Inflate:
    stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)

    def inflate(data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), _ZSTD_INPUT_STEP):
            yield stream.decompress(data[start : start + _ZSTD_INPUT_STEP])

    return inflate


def _brotli() -> Inflate:
    stream = brotli.Decompressor()

    def inflate(data: bytes) -> Iterator[bytes]:
        while piece := stream.process(data, output_buffer_limit=_STEP):
            yield piece
            data = b""

    return inflate


_INFLATERS = {"gzip": _zlib, "x-gzip": _zlib, "deflate": _zlib, "zstd": _zstd, "br": _brotli}
