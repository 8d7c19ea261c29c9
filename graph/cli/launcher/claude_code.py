"""Claude Code, whose settings files win over the environment."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from turngraph.cli.launcher.plan import (
    Launch,
    Plan,
    home_folder,
    is_http_url,
    option_values,
    read_json_settings,
)
from turngraph.cli.launcher.variables import plan_variables
from turngraph.dialects.fields import as_dict, as_text

_VARIABLE = "ANTHROPIC_BASE_URL"


def plan_claude_code(
    program: Sequence[str], arguments: Sequence[str], environment: Mapping[str, str], folder: Path
) -> Plan:
    own = Path(environment.get("CLAUDE_CONFIG_DIR") or home_folder(environment) / ".claude") / "settings.json"
    in_project = [folder / ".claude" / name for name in ("settings.local.json", "settings.json")]
    plain = plan_variables(program, arguments, environment, folder)
    # Claude Code asks before it trusts a project's settings; taking their URL would skip that question.
    if file := next((file for file in in_project if file != own and _base_url(file)), None):
        caution = f"{file} sets {_VARIABLE}, so its calls bypass the proxy. Export it instead."
        return replace(plain, cautions=[*plain.cautions, caution])
    target = _base_url(own)
    if not is_http_url(target) or option_values(arguments, "--settings", "--setting-sources"):
        return plain
    plan = plan_variables(program, arguments, {**environment, _VARIABLE: target}, folder)

    def redirect(routes: Mapping[str, str]) -> Launch:
        changed = plan.redirect(routes).environment
        settings = json.dumps({"env": {_VARIABLE: changed[_VARIABLE]}})
        return Launch([*program, "--settings", settings, *arguments], changed)

    return replace(plan, redirect=redirect)


def _base_url(settings: Path) -> str:
    return as_text(as_dict(read_json_settings(settings).get("env")).get(_VARIABLE))
