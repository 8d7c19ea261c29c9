"""What OpenAI's two formats share: content blocks, usage, and Azure's way of naming the model."""

import re
from typing import Any
from urllib.parse import unquote

from turngraph.dialects.fields import as_dict, as_list, as_text, first_count
from turngraph.model.conversation import Part
from turngraph.model.kinds import PartKind
from turngraph.model.usage import Usage

_DEPLOYMENT = re.compile(r"/deployments/([^/?]+)/")


def requested_model(body: dict[str, Any], path: str) -> str | None:
    deployment = _DEPLOYMENT.search(path)
    return as_text(body.get("model")) or (unquote(deployment[1]) if deployment else None)


def read_block(raw: Any, pointer: str) -> Part:
    block = as_dict(raw)
    kind = block.get("type")
    if kind in ("text", "input_text", "output_text", "refusal") or isinstance(raw, str):
        text = as_text(block.get("text")) or as_text(block.get("refusal")) or as_text(raw)
        return Part(PartKind.TEXT, text, pointer, raw)
    if kind == "thinking":
        # Mistral's reasoning is a list of text blocks.
        thinking = block.get("thinking")
        return Part(PartKind.REASONING, as_text(thinking) or joined_text(thinking, ""), pointer, raw)
    is_image = kind in ("image_url", "input_image", "computer_screenshot")
    return Part(PartKind.IMAGE if is_image else PartKind.OTHER, "", pointer, raw)


def joined_text(blocks: Any, separator: str) -> str:
    return separator.join(filter(None, (as_text(as_dict(block).get("text")) for block in as_list(blocks))))


def read_usage(raw: Any) -> Usage | None:
    """The input count includes cached tokens; compatible servers each name those differently."""
    usage = as_dict(raw)
    if not usage:
        return None
    prompt = as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    completion = as_dict(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    sent = first_count(usage.get("prompt_tokens"), usage.get("input_tokens"))
    generated = first_count(usage.get("completion_tokens"), usage.get("output_tokens"))
    reasoning = first_count(completion.get("reasoning_tokens"))
    if usage.get("total_tokens") == sent + generated + reasoning:
        # Some servers count reasoning beside the completion, not inside it.
        generated += reasoning
    return Usage(
        input_tokens=sent,
        cache_read_tokens=first_count(
            prompt.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("cache_read_input_tokens"),
            usage.get("cached_tokens"),
        ),
        cache_write_tokens=first_count(
            prompt.get("cache_write_tokens"), usage.get("cache_creation_input_tokens")
        ),
        output_tokens=generated,
    )
