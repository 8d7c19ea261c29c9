"""Models' context windows, from the table that ships with genai-prices."""

from contextlib import suppress

from turngraph.diagnosis.model_names import bare_name

# With this in `anthropic-beta`, the window is a million tokens whatever the table says.
_LONG_CONTEXT_BETA = "context-1m"


def context_window(model: str | None, betas: str = "") -> int | None:
    if not model:
        return None
    if _LONG_CONTEXT_BETA in betas:
        return 1_000_000
    # The table takes a third of a second to load, and few queries need it.
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider_model(bare_name(model), None, None, None)[1].context_window
    return None
