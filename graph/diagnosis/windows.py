"""Models' context windows, from the table that ships with genai-prices."""

import re
from contextlib import suppress

# Models that this beta header widens.
_LONG_CONTEXT_BETA = "context-1m"


def context_window(model: str | None, betas: str = "") -> int | None:
    if not model:
        return None
    if _LONG_CONTEXT_BETA in betas:
        return 1_000_000
    # The table takes a third of a second to load, and few queries need it.
    from genai_prices.data_snapshot import get_snapshot

    bare = re.sub(r"^.*/|^(\w+\.)?anthropic\.|@.*$", "", model[:200])
    with suppress(LookupError):
        return get_snapshot().find_provider_model(bare, None, None, None)[1].context_window
    return None
