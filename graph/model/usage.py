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
    output_tokens: Long = 0
    """Tokens generated, reasoning included."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in USAGE_FIELDS})

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) - getattr(other, name) for name in USAGE_FIELDS})


USAGE_FIELDS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
