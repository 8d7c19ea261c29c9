"""Planting a fault in a valid request. A planting returns its pointer and the provider's words."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from support.requests import read
from turngraph.model.kinds import PartKind


class Site:
    """A valid body, and the call in it near which to plant."""

    def __init__(self, chat, choice=-1):
        self.body = chat.body()
        request = read(chat, self.body)
        self.parts = [part for message in request.messages for part in message.parts]
        self.calls = [part for part in self.parts if part.kind is PartKind.TOOL_CALL]
        self.call = self.calls[choice % len(self.calls)]
        self.result = next(part for part in self.parts[::-1] if part.call_id == self.call.call_id)
        self.tool = request.tools[choice % len(request.tools)]
        self.history = next(self.body[key] for key in ("messages", "input", "contents") if key in self.body)
        self.index = int(self.call.pointer.split("/")[2])
        self.message = self.history[self.index]
        before = self.parts[: self.parts.index(self.call)]
        self.thinking = next(part for part in before[::-1] if part.kind is PartKind.REASONING)

    def rename_call(self, new):
        for raw in (self.call.raw, self.result.raw):
            raw.update({key: new for key, value in raw.items() if value == self.call.call_id})

    def append(self, message):
        self.history.append(message)
        return f"/{self.call.pointer.split('/')[1]}/{len(self.history) - 1}"


def dotted(pointer):
    return pointer[1:].replace("/", ".")


def bracketed(pointer):
    return re.sub(r"\.(\d+)", r"[\1]", dotted(pointer))


@dataclass(frozen=True)
class Planting:
    code: str
    dialect: str
    plant: Callable
    model: str | None = None
    path: str | None = None
    static: bool = True

    def __str__(self):
        return f"{self.dialect}-{self.plant.__name__}"


class Plantings(list):
    def of(self, code, *dialects, **options):
        def register(plant):
            self.extend(Planting(code, dialect, plant, **options) for dialect in dialects)
            return plant

        return register
