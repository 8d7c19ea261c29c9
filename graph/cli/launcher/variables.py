"""The official SDKs and the programs built on them, which take their base URL from the environment."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from turngraph.cli.launcher.plan import Launch, Plan, home_folder, is_http_url, read_settings, usual_base_url

# For each upstream: the official SDK's variable, the default, and what frameworks read in its place.
_PROVIDERS = {
    "anthropic": (
        "ANTHROPIC_BASE_URL",
        usual_base_url("anthropic"),
        ("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    ),
    "openai": ("OPENAI_BASE_URL", usual_base_url("openai", "/v1"), ("OPENAI_API_BASE",)),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", usual_base_url("gemini"), ()),
    # These hosts depend on a region or an account, so they have no default.
    "anthropic-vertex": ("ANTHROPIC_VERTEX_BASE_URL", None, ()),
    "anthropic-foundry": ("ANTHROPIC_FOUNDRY_BASE_URL", None, ()),
    "azure": ("AZURE_OPENAI_ENDPOINT", None, ()),
    "vertex": ("GOOGLE_VERTEX_BASE_URL", None, ()),
}
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^\s"'#]+)""", re.MULTILINE)


def plan_variables(
    program: Sequence[str], arguments: Sequence[str], environment: Mapping[str, str], folder: Path
) -> Plan:
    in_files = _dotenv_settings(environment, folder)
    targets: dict[str, str] = {}
    names: dict[str, str] = {}
    cautions = []
    for provider, (variable, default, aliases) in _PROVIDERS.items():
        given = {each: url for each in (variable, *aliases) if (url := environment.get(each, "").strip())}
        for each, url in given.items():
            if not is_http_url(url):
                cautions.append(f"{each} is no http:// or https:// URL, so it is left as it is.")
                continue
            names[each] = provider if targets.get(provider, url) == url else f"{provider}-{len(targets)}"
            targets[names[each]] = url
        if given or default is None:
            continue
        # Ours would win over the file's, and the key of the file's gateway would go to the provider.
        unloaded = [each for each in (variable, *aliases) if each in in_files]
        if elsewhere := [each for each in unloaded if in_files[each][0].rstrip("/") != default]:
            name = elsewhere[0]
            cautions.append(
                f"{in_files[name][1]} sets {name}, so its calls bypass the proxy. Export it to record them."
            )
        else:
            names[variable], targets[provider] = provider, default

    def redirect(routes: Mapping[str, str]) -> Launch:
        changed = {variable: routes[name] for variable, name in names.items()}
        # Claude Code turns tool search off behind any base URL. Behind the user's gateway it was off already.
        if targets.get("anthropic", "").rstrip("/") == usual_base_url("anthropic"):
            changed["ENABLE_TOOL_SEARCH"] = environment.get("ENABLE_TOOL_SEARCH", "true")
        return Launch([*program, *arguments], {**environment, **changed})

    return Plan(targets, redirect, cautions)


def _dotenv_settings(environment: Mapping[str, str], folder: Path) -> dict[str, tuple[str, Path]]:
    """The base URLs in the .env files that a program may load, each with its file. The nearest file wins."""
    places = [home_folder(environment), *reversed(folder.parents), folder]
    files = [place / name for place in places for name in (".env", ".gemini/.env")]
    known = {each for variable, _, aliases in _PROVIDERS.values() for each in (variable, *aliases)}
    return {
        name: (value, file)
        for file in files
        for name, value in _ASSIGNMENT.findall(read_settings(file))
        if name in known
    }
