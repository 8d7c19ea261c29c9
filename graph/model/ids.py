"""Record ids, which sort in the order they were made, and fingerprints of values."""

import hashlib
import secrets
import threading
import time

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_RANDOM_BITS = 35
_LENGTH = 16


class _Sequence(threading.local):
    last = 0


_sequence = _Sequence()


def new_id(prefix: str) -> str:
    """Milliseconds, then random bits. Ids made by one thread always ascend, so they break ties in time."""
    fresh = (time.time_ns() // 1_000_000) << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS - 1)
    value = _sequence.last = max(fresh, _sequence.last + 1)
    digits = (_ALPHABET[value >> shift & 31] for shift in range(5 * (_LENGTH - 1), -1, -5))
    return f"{prefix}_{''.join(digits)}"


def key_of(*values: str | bytes | None) -> int:
    """A 64-bit fingerprint, for finding equal values through a small index."""
    parts = (
        value.encode(errors="surrogatepass") if isinstance(value, str) else value or b"" for value in values
    )
    return key_from(hashlib.sha256(b"\0".join(parts)).digest())


def key_from(digest: bytes) -> int:
    return int.from_bytes(digest[:8], signed=True)
