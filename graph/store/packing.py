"""How one chunk is written: a flag byte, then its bytes or its list of items, compressed where that helps."""

import threading

import msgspec
import zstandard

# Literal bytes, a whole chunk, or (chunk, start, end).
StoredItem = bytes | int | tuple[int, int, int]

_BRANCH, _COMPRESSED = 1, 2
# Level 6 saves 2% of the store, and takes three times as long.
_LEVEL = 3
_SMALLEST_COMPRESSED = 256
_encode_items = msgspec.msgpack.Encoder().encode
_decode_items = msgspec.msgpack.Decoder(list[StoredItem]).decode


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=_LEVEL).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def pack(content: bytes | list[StoredItem]) -> bytes:
    flags, data = (0, content) if isinstance(content, bytes) else (_BRANCH, _encode_items(content))
    if len(data) >= _SMALLEST_COMPRESSED and len(compressed := _codec.compress(data)) < len(data):
        flags, data = flags | _COMPRESSED, compressed
    return bytes([flags]) + data


def unpack(packed: bytes) -> bytes | list[StoredItem]:
    """Raises ValueError for bytes that `pack` did not write."""
    try:
        data = _codec.decompress(packed[1:]) if packed[0] & _COMPRESSED else packed[1:]
        return _decode_items(data) if packed[0] & _BRANCH else data
    except (IndexError, zstandard.ZstdError, msgspec.DecodeError) as error:
        raise ValueError(str(error)) from error


def children(packed: bytes) -> list[int]:
    """The chunks that this one refers to, once for each reference."""
    items = unpack(packed) if packed and packed[0] & _BRANCH else []
    return [item[0] if isinstance(item, tuple) else item for item in items if not isinstance(item, bytes)]
