"""List prices, from the table that ships with genai-prices. Nothing is fetched."""

from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from turngraph.diagnosis.model_names import bare_name
from turngraph.model.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_MILLION = 1_000_000


class Tariff:
    """One model's prices. They are linear within a tier and a period, so a sum can be priced at once."""

    def __init__(self, model: "ModelInfo") -> None:
        self._model = model
        periods = model.prices if isinstance(model.prices, list) else None
        self.changes_over_time = periods is not None
        lists: list[Any] = [period.prices for period in periods] if periods else [model.prices]
        # The prompt sizes above which a call is dearer.
        self.tiers: set[int] = {
            tier.start
            for prices in lists
            for price in vars(prices).values()
            for tier in getattr(price, "tiers", ())
        }

    def cost(self, usage: Usage, calls: int, prompt_tokens: int, at: datetime) -> float | None:
        """US dollars for calls that were made at about `at`, each with a prompt in the tier of this size."""
        prices = self._model.get_prices(at)
        if prices.input_mtok is None or prices.output_mtok is None:
            return None
        fresh, output = (_rate(price, prompt_tokens) for price in (prices.input_mtok, prices.output_mtok))
        read = _rate(prices.cache_read_mtok, prompt_tokens, fresh)
        write = _rate(prices.cache_write_mtok, prompt_tokens, fresh)
        write_hour = _rate(prices.cache_write_1h_mtok, prompt_tokens, write)
        for_an_hour = min(usage.cache_write_hour_tokens, usage.cache_write_tokens)
        per_million = (
            max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens) * fresh
            + usage.cache_read_tokens * read
            + (usage.cache_write_tokens - for_an_hour) * write
            + for_an_hour * write_hour
            + usage.output_tokens * output
        )
        return per_million / _MILLION + calls * _rate(prices.requests_kcount, prompt_tokens) / 1000


@lru_cache(1024)
def tariff_of(model: str, provider: str | None) -> Tariff | None:
    """The provider's own price where it has one, else that of the model's maker."""
    # The table takes a third of a second to load, and few queries need it.
    from genai_prices.data_snapshot import get_snapshot

    for name, seller in ((model[:200], provider), (bare_name(model), provider), (bare_name(model), None)):
        with suppress(LookupError):
            return Tariff(get_snapshot().find_provider_model(name, None, seller, None)[1])
    return None


def _rate(price: Any, prompt_tokens: int, unlisted: float = 0) -> float:
    if not hasattr(price, "tiers"):
        return unlisted if price is None else float(price)
    return float(
        next((tier.price for tier in reversed(price.tiers) if prompt_tokens > tier.start), price.base)
    )
