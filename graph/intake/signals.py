"""Wakes a task on the event loop when a writing thread has news."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def signalled_by(listeners: set[Callable[[], object]]) -> Iterator[asyncio.Event]:
    """An event that is set whenever these listeners are called, from any thread."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        if not signalled.is_set():
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(signalled.set)

    listeners.add(wake)
    try:
        yield signalled
    finally:
        listeners.discard(wake)
