from contextlib import ExitStack

import pytest

from support.resolver_folders import write_resolvers
from turngraph.live.runtime import Runtime


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "mine"
    path.mkdir()
    return path


@pytest.fixture
def extended(folder, store_location):
    """Opens a runtime that holds the sessions s1 and s2, and serves the given resolvers."""
    with ExitStack() as stack:

        def open_with(source, **options):
            write_resolvers(folder, source, **options)
            runtime = stack.enter_context(Runtime(store_location, resolvers=[folder], dev=True))
            runtime.dispatch(
                [{"session": id, "type": "session.updated", "data": {"name": id}} for id in ("s1", "s2")]
            )
            return runtime

        yield open_with
