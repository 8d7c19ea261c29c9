import shutil
import sys

import pytest

from support.resolver_folders import constant, loaded_modules, write_resolvers
from turngraph.live.graph import build_graph
from turngraph.model.refusal import Refusal

ON_SESSION = '@resolver(on="Session")\n'


@pytest.mark.parametrize(
    ("source", "line", "complaint"),
    [
        ("x = 1\ndef broken(:\n", 3, "SyntaxError"),
        ("x = 1\n\nimport not_installed\n", 4, "No module named 'not_installed'"),
        ("raise SystemExit(3)", 2, "SystemExit"),
        ("@resolver\ndef f(s) -> int: ...", 2, 'on="Session"'),
        ('@resolver(on="Sesion")\ndef f(s) -> int: ...', 2, 'Did you mean "Session"?'),
        (ON_SESSION + "def turns(s) -> int: ...", 2, "duplicate field Session.turns, already defined at"),
        (ON_SESSION + "def last_active_at(s) -> int: ...", 2, "duplicate field Session.lastActiveAt"),
        (2 * (ON_SESSION + "def twice(s) -> int: ...\n"), 4, "mine.py:2"),
        (ON_SESSION + "def f(s): ...", 2, "no return type"),
        (ON_SESSION + "def f(s, n) -> int: ...", 2, "the argument n has no type"),
        (ON_SESSION + "def f(s, **rest: int) -> int: ...", 2, "cannot be an argument"),
        (ON_SESSION + "def f(s) -> 'Missing': ...", 2, "name 'Missing' is not defined"),
        (ON_SESSION + "def f(s) -> complex: ...", 2, "complex cannot be served"),
        (ON_SESSION + "def f(s) -> int | str: ...", 2, "union"),
        (ON_SESSION + "def größe(s) -> int: ...", 2, "not a GraphQL name"),
        (ON_SESSION + "def f(s, n: int = 'x') -> int: ...", 2, "default"),
        ('@resolver(on="Subscription")\ndef f() -> int: ...', 2, "async generator"),
        (
            "class Usage(Record):\n  n: int\n" + ON_SESSION + "def f(s) -> Usage: ...",
            4,
            "two types are named Usage",
        ),
        ("class Empty(Record): ...\n" + ON_SESSION + "def f(s) -> Empty: ...", 3, "Empty"),
    ],
)
def test_a_bad_resolver_is_refused_with_its_file_and_line(folder, source, line, complaint):
    file = write_resolvers(folder, source)
    loaded = loaded_modules()

    with pytest.raises(Refusal) as refused:
        build_graph([folder])

    assert refused.value.message.startswith(f"{file}:{line}: ")
    assert complaint in refused.value.message
    assert loaded_modules() <= loaded


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(Refusal, match="not a folder"):
        build_graph([tmp_path / "typo"])


def test_helpers_are_found_however_they_are_imported(extended, folder):
    (folder / "helpers.py").write_text("A = 1")
    (folder / "json.py").write_text("dumps = None")
    (folder / "deep").mkdir()
    (folder / "deep" / "inner.py").write_text("from ..helpers import A\nB = A + 1")
    runtime = extended("""
        import json, helpers, deep.inner
        from . import helpers as relative
        from mine.deep.inner import B
        @resolver(on="Query")
        def found() -> str:
            from .helpers import A
            return json.dumps([A, B, deep.inner.B, helpers is relative])
    """)

    assert runtime.query("{ found }") == {"data": {"found": "[1, 2, 2, true]"}}
    assert "helpers" not in sys.modules


def test_files_load_as_editors_save_them_and_tests_beside_them_do_not(extended, folder):
    forms = {"bom": "utf-8-sig", "wide": "utf-16", "latin": "latin-1"}
    for name, encoding in forms.items():
        file = write_resolvers(folder, constant(name, "café"), f"my {name}.v2.py")
        header = "# coding: latin-1\n" * (name == "latin")
        file.write_bytes((header + file.read_text()).replace("\n", "\r\n").encode(encoding))
    for ignored in ("test_mine.py", "conftest.py", ".#mine.py", "._mine.py", "mine.py~"):
        (folder / ignored).write_text("not Python")

    assert extended("").query("{ bom wide latin }") == {"data": dict.fromkeys(forms, "café")}


def test_the_fingerprint_follows_the_source_and_not_its_place(folder, tmp_path):
    write_resolvers(folder, constant("answer", "a"))
    before = build_graph([folder]).fingerprint
    assert build_graph([shutil.copytree(folder, tmp_path / "copy")], 7).fingerprint == before

    write_resolvers(folder, constant("answer", "b"))

    assert build_graph([folder]).fingerprint != before
