"""Models' context windows, from the table that ships with genai-prices."""

import re
from contextlib import suppress

from turngraph.diagnosis.model_names import bare_name

# With this in `anthropic-beta`, the window is a million tokens whatever the table says.
_LONG_CONTEXT_BETA = "context-1m"
# The table lacks several of these.
_GEMINI_TEXT_MODEL = re.compile(r"gemini-[23](\.\d)?-(pro|flash)(-lite)?(-preview|-exp)?[\d-]*")
_GEMINI_WINDOW = 1_048_576


def context_window(model: str | None, betas: str = "") -> int | None:
    if not model:
        return None
    if _LONG_CONTEXT_BETA in betas:
        return 1_000_000
    # The table takes a third of a second to load, and few queries need it.
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        if window := get_snapshot().find_provider_model(bare_name(model), None, None, None)[1].context_window:
            return window
    return _GEMINI_WINDOW if _GEMINI_TEXT_MODEL.fullmatch(bare_name(model)) else None
