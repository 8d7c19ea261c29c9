import pytest

from support.recorded import Recorded


@pytest.fixture
def recorded(runtime, tmp_path):
    recorded = Recorded(runtime, tmp_path)
    yield recorded
    recorded.audit()
