"""A chat with markers for its texts. Rendering that shows which text is the template's, whatever the users wrote.

A chat's *shape* is all that a template may branch on: the roles and keys, the white space around each text, and any
tags in it that the template looks for, such as `</think>`. Chats of one shape have one outline.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hf_lazydata.tokenizing.chats.records import Message

SLOT = "\0"  # in a shape, a stretch of text
MARKER = re.compile(r"Qz7x(\d+)x7zQ", re.IGNORECASE)  # no filter of a template escapes or trims it
REASONING = ("reasoning_content", "reasoning", "thinking", "tool_plan")
STAND_INS = {"name": "name", "tool_call_id": "call00000"}
# A longer value of a variable is someone's text, and no switch.
LONGEST_SWITCH = 40
CONTENT, CALL = "content", "a tool call"


class Shape(NamedTuple):
    """Of a message.

    Attributes:
        content: Its text, or each of its parts, with slots. False if it has none.
        calls: The keys of each tool call, and whether its arguments are a string.
        more: Its other keys that the template reads, with their values as JSON.
    """

    role: str
    content: str | tuple[str, ...] | bool | None = SLOT
    calls: tuple[tuple[tuple[str, ...], bool], ...] = ()
    more: tuple[tuple[str, str], ...] = ()


class Place(NamedTuple):
    """What a marker stands for: a `part` of a message, or with the message -1, a variable."""

    message: int
    part: str


class Shaper:
    """Finds shapes for one template. `tags` has one group."""

    def __init__(self, tags: re.Pattern[str], words: frozenset[str]) -> None:
        self._tags, self._words = tags, words

    def text(self, text: str) -> str:
        if self._tags.search(text):
            return "".join(each if at % 2 else self.text(each) for at, each in enumerate(self._tags.split(text)))
        return text if not (core := text.strip()) else SLOT if core is text else text.replace(core, SLOT, 1)

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._value, value))
        return self.text(value) if isinstance(value, str) and len(value) > LONGEST_SWITCH else value

    def message(self, message: Message) -> Shape:
        content = message.get("content", False)
        if len(message) == 2 and type(content) is str:
            return Shape(message["role"], self.text(content))
        if content or content == []:
            content = self.text(content) if type(content) is str else tuple(self.text(each["text"]) for each in content)
        calls = [
            (tuple(call), isinstance(call.get("function", call).get("arguments"), str))
            for call in message.get("tool_calls", ())
        ]
        more = [
            (
                key,
                json.dumps(self.text(value) if key in REASONING and type(value) is str else STAND_INS.get(key, value)),
            )
            for key, value in message.items()
            if key in REASONING or (key in self._words and key not in ("role", "content", "tool_calls"))
        ]
        return Shape(message["role"], content, tuple(calls), tuple(more))

    def variables(self, variables: dict[str, Any]) -> str:
        shaped = {name: name in ("tools", "documents") or self._value(each) for name, each in variables.items()}
        return json.dumps(shaped, default=str) if shaped else "{}"


class Outline:
    """
    Attributes:
        places: What each marker stands for, by its number.
    """

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.variables: dict[str, Any] = {}
        self.places: list[Place] = []

    def _marker(self, part: str, message: int | None = None) -> str:
        self.places.append(Place(len(self.messages) if message is None else message, part))
        return f"Qz7x{len(self.places) - 1}x7zQ"

    def _filled(self, value: Any, part: str, message: int | None = None) -> Any:
        if isinstance(value, list):
            return [self._filled(each, part, message) for each in value]
        return re.sub(SLOT, lambda _: self._marker(part, message), value) if isinstance(value, str) else value

    def _call(self, number: int, keys: Sequence[str], is_string: bool) -> dict[str, Any]:
        name = self._marker(CALL)
        arguments = {"key": self._marker(CALL)} if {"function", "arguments"} & set(keys) else {}
        function = {"name": name, "arguments": json.dumps(arguments) if is_string else arguments}
        known = {"id": f"call{number:05d}", "type": "function", "function": function, **function}
        return {key: known[key] for key in keys if key in known}

    def _add(self, shape: Shape, results: int) -> None:
        message = {"role": shape.role} | {key: self._filled(json.loads(value), key) for key, value in shape.more}
        if isinstance(shape.content, tuple):
            message["content"] = [{"type": "text", "text": self._filled(each, CONTENT)} for each in shape.content]
        elif shape.content is not False:
            message["content"] = self._filled(shape.content, CONTENT)
        if shape.calls:
            message["tool_calls"] = [self._call(number, *call) for number, call in enumerate(shape.calls)]
        if "tool_call_id" in message:
            message["tool_call_id"] = f"call{results:05d}"
        self.messages.append(message)

    @classmethod
    def of(cls, shapes: Sequence[Shape], variables: str = "{}") -> "Outline":
        outline, results = cls(), 0
        for name, value in json.loads(variables).items():
            if name == "tools":
                takes = {"type": "object", "properties": {"key": {"type": "string", "description": "Any."}}}
                value = [{"type": "function", "function": {"name": outline._marker(name, -1), "description": "Any."}}]
                value[0]["function"]["parameters"] = takes | {"required": ["key"]}
            elif name == "documents":
                value = [dict.fromkeys(["title", "text", "content"], outline._marker(name, -1))]
            outline.variables[name] = outline._filled(value, name, -1)
        for shape in shapes:
            outline._add(shape, results)
            results = 0 if shape.calls else results + (shape.role == "tool")
        return outline

    def _around(self, text: str, part: str) -> str:
        core = text.strip()
        return text.replace(core, core + self._marker(part), 1) if core else text

    @classmethod
    def whole(cls, messages: Sequence[Message], variables: dict[str, Any]) -> "Outline":
        """The real chat, with a marker at the end of each content. It serves that chat alone."""
        outline = cls()
        outline.variables = variables
        for message in map(dict, messages):
            if isinstance(content := message.get("content"), str):
                message["content"] = outline._around(content, CONTENT)
            elif content:
                message["content"] = [each | {"text": outline._around(each["text"], CONTENT)} for each in content]
            outline.messages.append(message)
        return outline

    def markers(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The number, start and end of each marker in a rendering."""
        found = ((int(match[1]), *match.span()) for match in MARKER.finditer(text))
        return (each for each in found if each[0] < len(self.places))
