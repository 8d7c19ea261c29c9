"""Token counts, with one meaning whichever source reported them."""

from turngraph.model.base import Long, Record


class Usage(Record):
    """Token counts. inputTokens is the whole prompt, cached parts included, whichever source reported it."""

    input_tokens: Long = 0
    """Tokens in the whole prompt, cache reads and writes included."""
    cache_read_tokens: Long = 0
    """Prompt tokens read from the provider's cache."""
    cache_write_tokens: Long = 0
    """Prompt tokens written to the provider's cache."""
    cache_write_hour_tokens: Long = 0
    """Of cacheWriteTokens, those kept for an hour, which cost more."""
    output_tokens: Long = 0
    """Tokens generated, reasoning included."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in USAGE_FIELDS})


USAGE_FIELDS = tuple(Usage.model_fields)
