import os

import pytest
from hypothesis import settings

from support.service import Service, serving
from turngraph.live.runtime import Runtime
from turngraph.testing import ScriptedProvider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """No test may read the developer's settings or store, or leave through their proxy."""
    for name in list(os.environ):
        if name.upper().startswith(("TURNGRAPH_", "ANTHROPIC_", "OPENAI_", "OTEL_")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def store_location(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def runtime(store_location):
    with Runtime(store_location) as runtime:
        yield runtime


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
def service(runtime, provider) -> Service:
    """A real server on a thread, whose preset upstreams all lead to the scripted provider."""
    with serving(runtime, provider) as service:
        yield service
