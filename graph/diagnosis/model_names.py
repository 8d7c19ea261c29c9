"""Whether two names mean one model, however a gateway, a cloud or an alias spells it."""

import re
from functools import lru_cache
from typing import NamedTuple

_VENDOR = re.compile(
    r"^.*/|^(?:[a-z-]+\.)?(?:anthropic|meta|mistral|amazon|openai|cohere|deepseek|qwen|google)\.(?=[a-z])"
)
# Bedrock's revision, Vertex's default version, Claude Code's window, a weights file's extension.
_DECORATION = re.compile(r"(?:-v\d+)?:\d+$|-v\d+(?=@)|@(?:default|latest)$|\[\w+\]$|\.gguf$")
_SNAPSHOT = re.compile(r"[-@](20\d\d-?\d\d-?\d\d|\d\d-20\d\d|\d\d-\d\d|\d{6}|\d{4}|0\d\d)(?=$|[-:@])")
_TOKEN = re.compile(r"\d+[a-z](?![a-z])|\d+|[a-z]+")
_VERSION = re.compile(r"\d+o?")

_FAMILIES = {
    *("claude", "opus", "sonnet", "haiku", "gpt", "o", "codex", "gemini", "gemma", "deepseek", "qwen"),
    *("llama", "mistral", "codestral", "devstral", "grok", "kimi", "glm", "minimax", "nova", "phi"),
}
_TIERS = {
    *("opus", "sonnet", "haiku", "mini", "nano", "pro", "flash", "lite", "ultra", "max", "codex"),
    *("large", "medium", "small", "air"),
}
_FILLER = {"latest", "preview", "exp", "experimental", "chat", "reasoner", "instruct", "it", "meta", "v"}
_ROUTERS = {"auto", "default", "router"}


class _Name(NamedTuple):
    words: frozenset[str]
    version: str
    snapshot: str


def bare_name(model: str) -> str:
    """A model's name without what a gateway or a cloud put around it."""
    return _DECORATION.sub("", _VENDOR.sub("", model[:200].strip().lower())).replace("@", "-")


@lru_cache(256)
def is_another_model(requested: str, served: str) -> bool:
    asked, got = _read(requested), _read(served)
    is_deployment = not asked.words & _FAMILIES and got.words & _FAMILIES
    if is_deployment or asked.words & _ROUTERS or requested.startswith("arn:"):
        return False
    if _differ(asked.version, got.version) or _differ(asked.snapshot, got.snapshot):
        return True
    dropped, added = asked.words - got.words, got.words - asked.words
    # An alias with no version, such as deepseek-chat, leaves the tier to the provider too.
    tiers = (dropped | added if asked.version else dropped) & _TIERS
    return bool(tiers or (dropped and added))


def _read(model: str) -> _Name:
    name = bare_name(model)
    snapshot = _SNAPSHOT.search(name)
    version: list[str] = []
    words, version_ended = set(), False
    for token in _TOKEN.findall(_SNAPSHOT.sub("", name)):
        if not _VERSION.fullmatch(token):
            words.add(token)
            version_ended = bool(version)
        elif not version_ended:
            version.append(token)
    if version[1:] == ["0"]:
        version.pop()
    return _Name(
        frozenset(words - _FILLER), "".join(version), snapshot[1].replace("-", "") if snapshot else ""
    )


def _differ(one: str, other: str) -> bool:
    return bool(one and other and one != other)
