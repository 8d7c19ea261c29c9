"""Bounds the memory that calls hold while they wait to be forwarded and recorded."""

import threading


class Budget:
    def __init__(self, size: int) -> None:
        self.size = size
        self.held = 0
        self._lock = threading.Lock()

    def take(self, count: int, *, overdraft: int = 0) -> bool:
        """An idle budget takes anything, so that one large body is never turned away."""
        with self._lock:
            if self.held and self.held + count > self.size + overdraft:
                return False
            self.held += count
            return True

    def give_back(self, count: int) -> None:
        with self._lock:
            self.held -= count
