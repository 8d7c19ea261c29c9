"""Why a command's calls may have gone past the proxy."""

from collections.abc import Mapping

from turngraph.cli.launcher.plan import Plan

_BEDROCK = "Bedrock's signed requests cannot be proxied; read the agent's transcript with `turngraph import`."
_SWITCHES = {
    "CLAUDE_CODE_USE_BEDROCK": _BEDROCK,
    "CLAUDE_CODE_USE_VERTEX": "Export ANTHROPIC_VERTEX_BASE_URL to record Vertex.",
    "CLAUDE_CODE_USE_FOUNDRY": "Export ANTHROPIC_FOUNDRY_BASE_URL to record Foundry.",
    "GOOGLE_GENAI_USE_VERTEXAI": "Export GOOGLE_VERTEX_BASE_URL to record Vertex.",
    "GOOGLE_GENAI_USE_GCA": "A Google sign-in calls another host; use an API key to record it.",
    "AWS_BEARER_TOKEN_BEDROCK": _BEDROCK,
}


def likely_bypass(plan: Plan, environment: Mapping[str, str]) -> str:
    if plan.cautions:
        return plan.cautions[0]
    for name, advice in _SWITCHES.items():
        if environment.get(name, "").lower() not in ("", "0", "false"):
            return f"{name} is set. {advice}"
    return (
        "If the command made any, it probably sets its own base URL, in code or in its settings, "
        "or calls Bedrock, whose signed requests cannot be proxied."
    )
