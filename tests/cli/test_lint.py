import json

import pytest
from typer.testing import CliRunner

from support.commands import turngraph
from support.requests import A, C, G, R, tool_loop
from turngraph.cli.main import app


def unanswered(dialect):
    chat = tool_loop(dialect, rounds=((1,),), text="Léa’s notes")
    chat.history.pop()
    return chat.body()


def lint(data, *arguments):
    return CliRunner().invoke(app, ["lint", "-", *arguments], input=data)


@pytest.mark.parametrize("dialect", [A, C, R, G])
def test_the_dialect_is_guessed_and_problems_fail_the_command(dialect):
    valid = lint(json.dumps(tool_loop(dialect).body()))
    assert (valid.exit_code, valid.stdout.splitlines()[0]) == (0, f"No problems in this {dialect} request.")
    faulty = lint(json.dumps(unanswered(dialect)), "--json")
    [problem] = json.loads(faulty.stdout)["problems"]
    assert (faulty.exit_code, problem["code"]) == (1, "tool-call-without-result")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_is_read_as_people_save_it(encoding):
    text = json.dumps(unanswered(A), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert lint(text.encode(encoding)).stdout.startswith("/messages/1/content/2: tool-call-without-result: ")


def test_the_url_path_gives_the_model():
    body = tool_loop(G).body()
    del body["contents"][1]["parts"][2]["thoughtSignature"]
    assert "names no model" in lint(json.dumps(body)).stdout
    checked = lint(json.dumps(body), "--url-path", "/v1beta/models/gemini-3-pro:generateContent")
    assert "reasoning-missing" in checked.stdout


@pytest.mark.parametrize(
    ("data", "arguments", "code", "words"),
    [
        (b"", [], "BAD_JSON", "empty"),
        (b'{\n"messages": [,]}', [], "BAD_JSON", "line 2, column 14"),
        ('{"messages": "é"}'.encode("cp1252"), [], "BAD_JSON", "UTF-8"),
        (b"[]", [], "NOT_A_REQUEST", "JSON object"),
        (b'{"messages": {"role": "user"}}', [], "NOT_A_REQUEST", "no list"),
        (b'{"messages": []}', ["--dialect", "gemini"], "NOT_A_REQUEST", "`contents`"),
        (b'{"messages": []}', ["--dialect", "claude"], "BAD_DIALECT", "anthropic"),
    ],
)
def test_what_cannot_be_checked_is_refused_not_passed(data, arguments, code, words):
    refusal = lint(data, *arguments).exception
    assert refusal.code == code and words in refusal.message


def test_exit_codes_tell_problems_from_an_unreadable_file(tmp_path):
    file = tmp_path / "request.json"
    assert turngraph("lint", file).returncode == 2
    file.write_text(json.dumps(unanswered(C)))
    assert turngraph("lint", file).returncode == 1
