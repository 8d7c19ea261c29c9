"""Where things are when nobody says."""

from pathlib import Path


def default_store() -> Path:
    from platformdirs import user_data_path

    return user_data_path("turngraph", appauthor=False) / "turngraph.db"
