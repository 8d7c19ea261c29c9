"""The full-text index: terms by chunk, with no copy of the text.

It is derived from messages and differs by engine, so it stands outside the metadata's tables.
"""

from typing import Any

import sqlalchemy as sa

from turngraph.store.columns import index, metadata
from turngraph.store.tables.runtime import messages

index(messages, "chunk")

_DEFINITIONS = {
    "sqlite": (
        "CREATE VIRTUAL TABLE search_index"
        " USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)",
    ),
    "postgresql": (
        "CREATE TABLE search_index (chunk bigint PRIMARY KEY, terms tsvector NOT NULL)",
        "CREATE INDEX search_index_by_terms ON search_index USING gin (terms)",
    ),
}


@sa.event.listens_for(metadata, "after_create")
def _create_index(_: sa.MetaData, connection: sa.Connection, **__: Any) -> None:
    for statement in _DEFINITIONS[connection.dialect.name]:
        connection.exec_driver_sql(statement)
