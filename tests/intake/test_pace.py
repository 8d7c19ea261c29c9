import pytest

from turngraph.intake.pace import Pace


@pytest.mark.parametrize(
    ("steps", "seconds", "next_size"),
    [(32, 0.08, 100), (200, 1.0, 50), (32, 10.0, 32), (32, 0.001, 256), (1, 0.0, 256)],
)
def test_a_transaction_is_sized_to_a_quarter_second_within_bounds(steps, seconds, next_size):
    pace = Pace()

    pace.note(steps, seconds)

    assert pace.steps_per_transaction == next_size


def test_the_store_keeps_up_with_as_many_calls_as_it_last_wrote():
    pace = Pace()

    pace.note(steps=400, seconds=1.0)

    assert pace.keeps_up_with(calls=200, seconds=1.0)
    assert not pace.keeps_up_with(calls=201, seconds=1.0)
