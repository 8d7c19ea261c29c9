"""The ways in which a piece of text is spelled in recorded bytes."""

import json
import re
from urllib.parse import quote

_SHORT_ESCAPES = {"\n": b"n", "\r": b"r", "\t": b"t", "\b": b"b", "\f": b"f"}
_POINTER_ESCAPES = {"/": b"~1", "~": b"~0"}


def any_spelling(text: str) -> re.Pattern[bytes]:
    """Matches the text as it is, inside JSON strings at any depth, in a URL or in a JSON Pointer."""
    return re.compile(b"".join(map(_character, text.replace("\r\n", "\n"))))


def usual_spellings(text: str) -> set[bytes]:
    """The text as it is, in a URL, and as common encoders write it in JSON once or twice."""
    spellings = {text}
    for _ in range(2):
        quoted = {json.dumps(each, ensure_ascii=ascii)[1:-1] for each in spellings for ascii in (True, False)}
        spellings |= quoted
    spellings |= {json.dumps(text)[1:-1].replace("/", "\\/"), quote(text, safe="", errors="replace")}
    return {each.encode(errors="backslashreplace") for each in spellings}


def _character(character: str) -> bytes:
    plain = character.encode(errors="surrogatepass")
    if plain.isalnum():
        return plain
    units = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).encode().split()
    forms = [
        b"".join(rb"\\+u(?i:%s)" % unit for unit in units),
        b"(?i:%s)" % b"".join(b"%%%02x" % each for each in plain),
    ]
    if character in _SHORT_ESCAPES:
        forms.append(rb"\\+" + _SHORT_ESCAPES[character])
    if character in _POINTER_ESCAPES:
        forms.append(_POINTER_ESCAPES[character])
    # Each level of JSON doubles a backslash.
    escaped = {"\\": rb"\\{8}|\\{4}|\\{2}|\\", '"': rb'\\*"', "/": rb"\\*/"}
    either = b"(?:%s)" % b"|".join([*forms, escaped.get(character, re.escape(plain))])
    return rb"(?:\r|\\+r)?" + either if character == "\n" else either
