"""Fetches GraphiQL's files before every build. The rest is in pyproject.toml."""

import runpy
from pathlib import Path

from setuptools import setup

runpy.run_path(str(Path(__file__).parent / "graph" / "serve" / "vendor.py"))["fetch"]()
setup()
