"""Warnings. Each pins the captures that show it."""

import sqlalchemy as sa

from turngraph.model.warnings import Warning
from turngraph.store.columns import Integer, Text, columns, index, metadata, record_columns, required
from turngraph.store.lifetimes import goes_with
from turngraph.store.tables.runtime import turns

warnings = sa.Table(
    "warnings",
    metadata,
    *record_columns(),
    *required(Text, "session_id turn_id code explanation fix"),
    *columns(Text, "capture_id"),
    *required(Integer, "weight", default=0),
    info={"record": Warning},
)
for _columns in ("at", "session_id at", "turn_id"):
    index(warnings, _columns)

goes_with(warnings.c.turn_id, turns)
