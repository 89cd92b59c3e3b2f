"""A record as a chat."""

import json
from typing import Any, NamedTuple

from hf_lazydata.sources.columns import BadRecord, Wanted

Message = dict[str, Any]
ASSISTANT = "assistant"


CHAT_COLUMNS = Wanted((), ("messages", "prompt", "completion", "tools"), (("messages",), ("prompt", "completion")))


class Chat(NamedTuple):
    messages: list[Message]
    first_learned: int  # replies before this message are part of a prompt
    tools: Any


def _parsed(value: Any, name: str) -> Any:
    """A CSV cell holds a list as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise BadRecord(f"{name!r} is text that is not JSON") from None


def _messages(value: Any, name: str) -> list[Message]:
    if not isinstance(value, list):
        raise BadRecord(f"{name!r} is not a list of messages")
    for message in value:
        if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
            raise BadRecord(f"a message in {name!r} has no 'role'", 'Write each as {"role": ..., "content": ...}')
        if len(message) != 2 or not isinstance(message.get("content"), str):
            # Arrow gives every message the keys of all.
            for key in [key for key, each in message.items() if each is None and key != "content"]:
                del message[key]
            if not isinstance(message.get("content"), str) and not message.get("tool_calls"):
                raise BadRecord(f"the 'content' of a message in {name!r} is not a string")
    return value


def chat_of(record: dict[str, Any]) -> Chat | None:
    """None for a record whose fields are null or blank."""
    tools = _parsed(record.get("tools") or None, "tools")
    if record.get("messages"):
        return Chat(_messages(_parsed(record["messages"], "messages"), "messages"), 0, tools)
    if not any(each.strip() if isinstance(each, str) else each for each in map(record.get, ("prompt", "completion"))):
        return None
    prompt, completion = (
        [{"role": role, "content": value}] if isinstance(value := record.get(name), str) else _messages(value, name)
        for name, role in (("prompt", "user"), ("completion", ASSISTANT))
    )
    return Chat(prompt + completion, len(prompt), tools)
