"""Who will judge a request, as far as its model name and path tell. Many rules belong to a server."""

import re
from enum import Enum, auto

from turngraph.model.conversation import Request

ANTHROPIC = "anthropic"
CHAT = "openai-chat"
RESPONSES = "openai-responses"
GEMINI = "gemini"

Version = tuple[int, int]


class Server(Enum):
    ANTHROPIC = auto()
    OPENAI = auto()
    GOOGLE = auto()
    DEEPSEEK = auto()
    MISTRAL = auto()
    # vLLM, llama.cpp, Ollama and the hosts of open models.
    OPEN_WEIGHTS = auto()
    UNKNOWN = auto()


_MISTRAL_FAMILY = r"(mi[sx]|mini?s|code?s|devs|magis|pix|vox)tral"
_SERVER_BY_MODEL = (
    (r"gpt-oss|\.gguf|distill", Server.OPEN_WEIGHTS),
    (r"claude", Server.ANTHROPIC),
    (r"^(openai/|azure/|ft:)?(gpt-|chatgpt|codex|o\d(-|$))", Server.OPENAI),
    (r"gemini", Server.GOOGLE),
    (r"^deepseek-(chat|reasoner|flash|pro|v[4-9])[\w.-]*$", Server.DEEPSEEK),
    (rf"^(mistral/|open-)?{_MISTRAL_FAMILY}-[\w.-]+$", Server.MISTRAL),
    (
        r"qwen|llama|gemma|glm|kimi|minimax|deepseek|tral|phi-?\d|hermes|nemotron|granite|/",
        Server.OPEN_WEIGHTS,
    ),
)
# Nearly every server of these dialects is their maker's, or copies its checks.
_SERVER_BY_DIALECT = {ANTHROPIC: Server.ANTHROPIC, RESPONSES: Server.OPENAI, GEMINI: Server.GOOGLE}


def model_name(request: Request) -> str:
    return (request.model or "").lower()[:200]


def server_of(request: Request) -> Server:
    name = model_name(request)
    for pattern, server in _SERVER_BY_MODEL:
        if re.search(pattern, name):
            return server
    if "/openai/deployments/" in request.path:
        return Server.OPENAI
    return _SERVER_BY_DIALECT.get(request.dialect, Server.UNKNOWN)


def is_mistral_model(request: Request) -> bool:
    """Mistral's order of roles comes with its tokenizer, so it holds on other hosts too."""
    name = model_name(request)
    return re.search(_MISTRAL_FAMILY, name) is not None and not re.search(r":|\.gguf", name)


def on_vertex(request: Request) -> bool:
    return "/publishers/" in request.path or "/locations/" in request.path


def claude_version(request: Request) -> Version:
    """(4, 5) for claude-sonnet-4-5 in any host's spelling; (0, 0) for another model."""
    return _version(r"claude-(?:[a-z]+-)?(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?", request)


def gemini_version(request: Request) -> Version:
    return _version(r"gemini-(\d{1,2})(?!\d)(?:\.(\d{1,2}))?", request)


def gpt_version(request: Request) -> Version:
    # Azure spells GPT-3.5 as gpt-35.
    return _version(r"gpt-(\d)(?!\d)(?:\.(\d{1,2}))?", request)


def _version(pattern: str, request: Request) -> Version:
    match = re.search(pattern, model_name(request))
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)
