"""Content-addressed chunks."""

import sqlalchemy as sa

from turngraph.store.columns import Integer, index, metadata, required

# Reference counts change often, so they live apart from the bytes.
chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("id", Integer, primary_key=True, autoincrement=False),
    *required(sa.LargeBinary, "digest"),
    *required(Integer, "size refs"),
)
index(chunks, "digest")

chunk_data = sa.Table(
    "chunk_data",
    metadata,
    sa.Column("id", Integer, primary_key=True, autoincrement=False),
    *required(sa.LargeBinary, "data"),
)
