"""How fast the store takes calls, which differs tenfold between engines and disks."""

# A longer transaction costs less for each call, but keeps other writers waiting.
_TRANSACTION_SECONDS = 0.25
_FEWEST_STEPS, _MOST_STEPS = 32, 256
# Its start and its end.
_STEPS_PER_CALL = 2


class Pace:
    def __init__(self) -> None:
        self.steps_per_transaction = _FEWEST_STEPS

    def note(self, steps: int, seconds: float) -> None:
        fitting = int(steps * _TRANSACTION_SECONDS / max(seconds, 1e-6))
        self.steps_per_transaction = min(max(fitting, _FEWEST_STEPS), _MOST_STEPS)

    def keeps_up_with(self, calls: int, seconds: float) -> bool:
        return calls * _STEPS_PER_CALL / seconds <= self.steps_per_transaction / _TRANSACTION_SECONDS
