import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from support.commands import server_process, turngraph
from support.resolver_folders import constant, write_resolvers
from support.service import eventually, serving
from turngraph.cli.main import app
from turngraph.live.runtime import Runtime
from turngraph.testing.demo import play

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_resolvers(tmp_path / "mine", constant("answer", "old") + constant("extra", "x")).parent


@pytest.fixture
def server(folder, store_location, provider):
    with (
        Runtime(store_location, resolvers=[folder], dev=True) as runtime,
        serving(runtime, provider) as service,
    ):
        yield service


def check(server, *arguments):
    """In this process, which is quicker; the last tests use processes of their own."""
    result = CliRunner().invoke(
        app, ["check", "--url", server.url, *map(str, arguments)], catch_exceptions=False
    )
    return result.exit_code, result.output


def test_an_unchanged_server_is_the_same_and_is_named(server, folder):
    status, output = check(server, "--resolvers", folder, "--expect", "Query.answer")

    process = server.ask("{ graph { process { pid startedAt version sourceFolder } } }")["graph"]["process"]
    assert status == 0
    assert all(str(value) in output for value in process.values())
    assert 'Query.answer: "old"' in output


def test_added_removed_and_changed_attributes_are_listed_until_a_reload(server, folder):
    write_resolvers(
        folder, '@resolver(on="Query")\ndef answer(n: int = 1) -> int: return n\n' + constant("fresh", "x")
    )

    status, output = check(server, "--resolvers", folder, "--json")

    attributes = json.loads(output)["served"]["attributes"]
    assert status == 1
    assert (attributes["added"], attributes["removed"]) == (["Query.fresh"], ["Query.extra"])
    assert attributes["changed"]["Query.answer"].startswith("was String, is (n: Int! = 1): Int")
    assert check(server, "--resolvers", folder, "--reload", "--expect", "Query.fresh")[0] == 0


def test_an_edit_to_only_a_body_or_a_helper_is_noticed(server, folder):
    write_resolvers(folder, constant("answer", "new") + constant("extra", "x"))
    (folder / "helpers.py").write_text("")

    status, output = check(server, "--resolvers", folder)

    assert status == 1
    assert re.findall(r"changed +(.*)", output) == ["Query.answer (resolver body)"]
    assert f"{folder / 'helpers.py'} added" in output
    assert "turngraph check --reload" in output


def test_without_dev_a_reload_is_declined_and_a_restart_advised(server, folder):
    server.runtime.dev = False
    write_resolvers(folder, constant("answer", "new"))

    status, output = check(server, "--resolvers", folder, "--reload")

    assert (status, server.ask("{ answer }")) == (1, {"answer": "old"})
    assert "Restart it, with --dev" in output


def test_an_expected_attribute_that_is_missing_or_fails_is_bad_news(server, folder):
    write_resolvers(folder, '@resolver(on="Query")\ndef answer() -> int: return 1 // 0')

    expected = ["--expect", "Query.answer", "--expect", "Turn.outcom"]
    status, output = check(server, "--resolvers", folder, "--reload", *expected)

    assert status == 1
    assert "FAILED  Query.answer: ZeroDivisionError" in output
    assert "FAILED  Turn.outcom: neither served nor in the source. Nearest: Turn.outcome" in output
    assert output.endswith("\nsame, but an expected attribute does not answer\n")


def test_an_expected_mutation_is_looked_for_and_not_run(server, folder):
    write_resolvers(folder, '@resolver(on="Mutation")\ndef poke() -> int: return 1 // 0')
    flags = ["--resolvers", folder, "--expect", "Mutation.poke", "--expect", "Subscription.errors"]

    status, output = check(server, *flags)
    assert (status, "Mutation.poke: in the source, but not served" in output) == (1, True)

    status, output = check(server, *flags, "--reload")
    assert (status, output.count("served; not run")) == (0, 2)


def test_what_a_resolver_prints_stays_out_of_the_answer(server, folder, store_location):
    source = 'print("loading")\n@resolver(on="Query")\ndef answer() -> int: return print("running") or 1'
    write_resolvers(folder, source)
    store = ["--store", str(store_location)]

    for command in (
        ["check", "--url", server.url],
        ["schema"],
        ["discover", *store],
        ["query", "{answer}", *store],
    ):
        result = CliRunner().invoke(app, [*command, "--json", "--resolvers", str(folder)])

        assert json.loads(result.stdout)
        assert "loading" in result.stderr


def test_an_edit_outside_the_resolvers_calls_for_a_restart(server, folder):
    started = server.runtime.graphs.process
    server.runtime.graphs.process = replace(
        started, files={**started.files, "store/reader.py": "before the edit"}
    )

    status, output = check(server, "--resolvers", folder, "--reload")

    assert status == 1
    assert "store/reader.py edited" in output
    assert "outside the resolvers: restart" in output


def test_a_process_with_other_source_or_other_folders_is_called_another(server, folder, tmp_path):
    other = write_resolvers(tmp_path / "other", constant("unseen", "x")).parent
    status, output = check(server, "--resolvers", folder, "--resolvers", other)
    assert status == 1
    assert re.search(rf"another process: pid \d+ does not load {other}", output)

    server.runtime.graphs.process = replace(server.runtime.graphs.process, folder=Path("/elsewhere/graph"))

    assert "You are talking to another process" in check(server, "--resolvers", folder)[1]


def test_source_that_does_not_build_cannot_be_compared(server, folder):
    file = write_resolvers(folder, "def broken(:")

    status, output = check(server, "--resolvers", folder)

    assert status == 2
    assert f"{file}:2: SyntaxError" in output


def test_a_stale_committed_schema_is_a_checkpoint_of_its_own(server, folder, tmp_path):
    for part in ("graph/live", "resolvers"):
        (tmp_path / part).mkdir(parents=True)
    current = CliRunner().invoke(app, ["schema"]).output
    (tmp_path / "schema.graphql").write_text(current.replace("  servedModel:", "  oldName:", 1))

    status, output = check(server, "--resolvers", folder, "--json")

    report = json.loads(output)
    assert (status, report["committed"]["status"], report["served"]["status"]) == (1, "stale", "same")
    assert report["committed"]["attributes"]["removed"] == ["Capture.oldName"]
    (tmp_path / "schema.graphql").write_bytes(current.replace("\n", "\r\n").encode("utf-16"))
    assert check(server, "--resolvers", folder)[0] == 0


def test_with_no_server_it_says_how_to_start_one(folder, runtime, provider):
    with serving(runtime, provider) as gone:
        pass

    status, output = check(gone)

    assert status == 2
    assert "turngraph serve" in output
    assert "--store" not in output


def test_the_committed_schema_is_current():
    printed = turngraph("schema")

    assert printed.stdout == (CHECKOUT / "schema.graphql").read_text(), (
        "Run `turngraph schema > schema.graphql`."
    )


def test_the_documented_example_works_and_reloads_on_a_watching_server(tmp_path, store_location, provider):
    page = (CHECKOUT / "docs" / "extending.md").read_text()
    file = tmp_path / "mine" / "tools.py"
    file.parent.mkdir()
    file.write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    query = re.search(r"turngraph query '(.*)'", page)[1]

    def habits():
        return [habit for node in server.ask(query)["sessions"]["nodes"] for habit in node["toolHabits"]]

    with server_process(store_location, provider, "--dev", "--resolvers", file.parent) as server:
        play(server.url, provider)
        assert any(habit["latestFailure"] for habit in habits())
        found = turngraph("discover", "tool", "habits", "--url", server.url)
        assert found.stdout.startswith("Session.toolHabits(atLeast): [ToolHabit!]")

        file.write_text(file.read_text().replace("tool=name", "tool='edited'"))
        eventually(lambda: {habit["tool"] for habit in habits()} == {"edited"})

        flags = ["--url", server.url, "--resolvers", file.parent, "--expect", "Session.toolHabits"]
        checked = turngraph("check", *flags, cwd=tmp_path)
        assert checked.returncode == 0, checked.stdout
        assert f"pid {server.process.pid}" in checked.stdout
