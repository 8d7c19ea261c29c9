"""Work that a transaction puts off is done before anything could miss it."""

from contextlib import closing
from functools import partial

import pytest
import sqlalchemy as sa

from turngraph.model.base import now
from turngraph.model.records import Job, Turn
from turngraph.store.deferred import Stage
from turngraph.store.store import Store
from turngraph.store.tables.runtime import jobs

pytestmark = pytest.mark.both_engines

USES = {
    "get": lambda writer: writer.get(Job, "job"),
    "find": lambda writer: writer.find(Job),
    "execute": lambda writer: writer.execute(sa.select(jobs)),
    "update": lambda writer: writer.update_by_key(Job, "job", name="build"),
    "delete": lambda writer: writer.delete(jobs),
    "flush": lambda writer: writer.flush(),
}


@pytest.fixture
def writer(store_location):
    with closing(Store(store_location)) as store, store.write() as writer:
        yield writer


def test_any_use_of_another_table_waits_for_it_and_one_of_turns_does_not(writer):
    for name, use in USES.items():
        done = []
        writer.deferred.add(Stage.LOG, partial(done.append, name))

        writer.find(Turn, since=now())
        assert not done
        use(writer)
        assert done == [name]


def test_it_is_done_stage_by_stage_and_in_order_within_each(writer):
    done = []
    for call in (1, 2):
        for stage in reversed(Stage):
            writer.deferred.add(stage, partial(done.append, (stage, call)))
            # Its own statements start nothing early.
            writer.deferred.add(stage, partial(writer.find, Job))

    writer.deferred.settle()

    assert done == [(stage, call) for stage in Stage for call in (1, 2)]
