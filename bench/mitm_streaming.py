"""A mitmdump addon: pass replies on as they come, as the other proxies do."""

from typing import Any


def responseheaders(flow: Any) -> None:
    flow.response.stream = True
