"""Chooses the way to redirect a command."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from turngraph.cli.launcher.claude_code import plan_claude_code
from turngraph.cli.launcher.codex import plan_codex
from turngraph.cli.launcher.gemini_cli import plan_gemini_cli
from turngraph.cli.launcher.pi import plan_pi
from turngraph.cli.launcher.plan import Plan
from turngraph.cli.launcher.variables import plan_variables

_PLANNERS = {
    "claude": plan_claude_code,
    "claude-code": plan_claude_code,
    "gemini": plan_gemini_cli,
    "gemini-cli": plan_gemini_cli,
    "codex": plan_codex,
    "pi": plan_pi,
    "pi-coding-agent": plan_pi,
}
_RUNNERS = ("npx", "bunx", "pnpx", "node", "bun", "pnpm", "yarn", "npm")
_RUNNER_WORDS = ("dlx", "exec", "x")
_LOOPBACK = ("127.0.0.1", "localhost")


def plan_launch(command: Sequence[str], environment: Mapping[str, str], folder: Path) -> Plan:
    environment = {**environment, **_no_proxy(environment)}
    at = _program_position(command)
    planner = _PLANNERS.get(_program_name(command[at]), plan_variables)
    return planner(command[: at + 1], command[at + 1 :], environment, folder)


def _program_name(word: str) -> str:
    """`codex` for /bin/codex, codex.cmd and @openai/codex@latest alike; a user's pi.py keeps its suffix."""
    name = Path(word).name.partition("@")[0].lower()
    return name.removesuffix(".exe").removesuffix(".cmd")


def _program_position(command: Sequence[str]) -> int:
    if _program_name(command[0]) not in _RUNNERS:
        return 0
    words = enumerate(command[1:], start=1)
    return next((at for at, word in words if not word.startswith("-") and word not in _RUNNER_WORDS), 0)


def _no_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """Programs differ on which spelling they read, so both keep the user's hosts and gain loopback."""
    changed = {}
    for name, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
        given = environment.get(name) or environment.get(other, "")
        hosts = [host.strip() for host in given.split(",") if host.strip()]
        changed[name] = given if hosts == ["*"] else ",".join(dict.fromkeys([*hosts, *_LOOPBACK]))
    return changed
