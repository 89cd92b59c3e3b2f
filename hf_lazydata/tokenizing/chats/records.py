"""A record as a chat, from any of the layouts that chats are published in: OpenAI's, ShareGPT's and Alpaca's."""

import ast
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import xxhash

from hf_lazydata.sources.columns import BadRecord, Wanted

Message = dict[str, Any]
SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"
ROLES = {
    **dict.fromkeys([SYSTEM, "developer"], SYSTEM),
    **dict.fromkeys([USER, "human"], USER),
    **dict.fromkeys([ASSISTANT, "gpt", "chatgpt", "model", "bot", "function_call"], ASSISTANT),
    **dict.fromkeys([TOOL, "function", "function_response", "observation", "ipython"], TOOL),
}
MESSAGE_COLUMNS = ("messages", "conversations", "conversation")
BESIDE = ("system", "tools", "functions", "documents", "chat_template_kwargs")
# apply_chat_template would take these as its own arguments.
NO_VARIABLES = """conversation messages chat_template add_generation_prompt continue_final_message tokenize padding
    truncation max_length return_tensors return_dict return_assistant_tokens_mask tokenizer_kwargs self
    sanitize_control_tokens""".split()
LISTS_MESSAGES = re.compile(rf"""\s*\[\s*\{{.*?["'](role|from)["']\s*:\s*["']({"|".join(ROLES)})["']""", re.I | re.S)
TEXT_PARTS = ("text", "input_text", "output_text")


class Chat(NamedTuple):
    messages: list[Message]
    learned: tuple[int, ...]  # the replies that carry loss
    variables: dict[str, Any]  # for the template: `tools`, `documents` and the record's `chat_template_kwargs`
    is_two_texts: bool = False  # a prompt and a completion, which need no template

    def identity(self) -> int:
        """Depends on what was said, and on no template, date or file format."""
        return xxhash.xxh3_64_intdigest(msgspec.json.encode(self.messages, order="sorted"))


def _parsed(value: Any, name: str) -> Any:
    """Tables hold lists and objects as text: JSON, or as Python prints them."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        try:
            json.dumps(found := ast.literal_eval(value.strip()))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise BadRecord(f"{name} is text that is not JSON") from None
        return found


def _is_given(value: Any) -> bool:
    return bool(value.strip() if isinstance(value, str) else value)


def _objects(value: Any, name: str) -> list[dict[str, Any]]:
    if isinstance(value := _parsed(value, name), list):
        items = [each if isinstance(each, dict) else _parsed(each, f"an item of {name}") for each in value]
        if all(isinstance(each, dict) for each in items):
            return items
    raise BadRecord(f"{name} is not a list of objects")


def variables_in(value: Any) -> dict[str, Any]:
    if not isinstance(value := _parsed(value or {}, "chat_template_kwargs"), dict):
        raise BadRecord("chat_template_kwargs is not an object", 'Write it as {"enable_thinking": false}')
    for name in filter(value.__contains__, NO_VARIABLES):
        raise BadRecord(f"chat_template_kwargs has {name!r}, which is no variable of a template", "Leave that out")
    return {name: each for name, each in value.items() if each is not None}


def _call(call: dict[str, Any]) -> dict[str, Any]:
    """With its arguments as an object. OpenAI writes them as a string."""
    if not isinstance(function := call.get("function", call), dict) or not isinstance(function.get("name"), str):
        raise BadRecord("a tool call has no 'name'")
    if function.get("arguments") is None:  # as LangChain, Llama and Anthropic name them
        for name in [name for name in ("args", "parameters", "input") if function.get(name) is not None][:1]:
            function = {
                "arguments" if key == name else key: each for key, each in function.items() if key != "arguments"
            }
    if isinstance(arguments := function.get("arguments"), str):
        function = function | {"arguments": _parsed(arguments.strip() or "{}", "the 'arguments' of a tool call")}
    return call | {"function": function} if "function" in call else function


def _content(content: Any) -> Any:
    if isinstance(content, list):
        parts = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
        for part in parts:
            kind = part.get("type") or "text" if isinstance(part, dict) else part
            if kind not in TEXT_PARTS or not isinstance(part.get("text"), str):
                raise BadRecord(f"a message has a part that is not text ({str(kind)[:40]!r})", "Keep only its text")
        return [{"type": "text", "text": part["text"]} for part in parts]
    if not isinstance(content, str):
        raise BadRecord("the 'content' of a message is not a string")
    return content


def _prompt_and_completion(record: dict[str, Any], in_table: bool) -> tuple[list[Message], int, bool]:
    """A text that lists messages stands for them in a table, which has no lists, or if the other side is one too."""
    given = {name: record.get(name) for name in ("prompt", "completion")}
    for name in (name for name, value in given.items() if value is None):
        raise BadRecord(f"{name!r} is missing")
    are_lists = [isinstance(value, str) and bool(LISTS_MESSAGES.match(value)) for value in given.values()]
    prompt, completion = (
        [{"role": role, "content": value}]
        if isinstance(value, str) and not (is_list and (in_table or all(are_lists)))
        else _objects(value, repr(name))
        for (name, value), role, is_list in zip(given.items(), (USER, ASSISTANT), are_lists, strict=True)
    )
    is_two_texts = [each and each[0].get("content") for each in (prompt, completion)] == list(given.values())
    return prompt + completion, len(prompt), is_two_texts


@dataclass(frozen=True)
class ChatReader:
    """`template` is its text. A role that is not among the usual ones is kept if that names it."""

    column: str | None
    last_only: bool
    template: str

    @property
    def wanted(self) -> Wanted:
        if self.column:
            return Wanted((), (self.column, *BESIDE), ((self.column,),), "Name the right one with messages_column=")
        layouts = (*((name,) for name in MESSAGE_COLUMNS), ("prompt", "completion"), ("instruction", "output"))
        names = (*(name for layout in layouts for name in layout), "input", "history", *BESIDE)
        return Wanted((), names, layouts, "Name the one that holds the messages with messages_column=")

    def _role(self, given: Any) -> str:
        if not isinstance(given, str):
            raise BadRecord("a message has no 'role'", 'Write each as {"role": ..., "content": ...}')
        usual = ROLES.get(name := given.strip().lower())
        if usual not in (USER, ASSISTANT) and any(f"{mark}{name}{mark}" in self.template for mark in "'\""):
            return name
        if usual is None:
            raise BadRecord(f"the role {given[:40]!r} is unknown", "Use 'system', 'user', 'assistant' or 'tool'")
        return usual

    def _message(self, given: Message) -> tuple[Message, bool]:
        """Also whether it may be learned."""
        if len(given) == 2 and given.get("role") in (USER, ASSISTANT, SYSTEM) and type(given.get("content")) is str:
            return given, True
        more = {key: value for key, value in given.items() if value is not None}
        role, content = more.pop("role", more.pop("from", None)), more.pop("content", more.pop("value", None))
        if (weight := more.pop("weight", 1)) not in (0, 1) or (train := more.pop("train", True)) not in (True, False):
            raise BadRecord("a message has a 'weight' or 'train' that is neither 0 nor 1, nor true or false")
        message: Message = {"role": self._role(role)}
        functions = more.pop("function_call", None)
        if role.strip().lower() == "function_call":
            functions, content = content, None
        if functions := _parsed(functions, "a function call"):
            each = functions if isinstance(functions, list) else [functions]
            more["tool_calls"] = [{"type": "function", "function": function} for function in each]
        if call := _parsed(more.pop("tool_call", None) or None, "'tool_call'"):
            more["tool_calls"] = call if isinstance(call, list) else [call]
        if more.get("function_calls"):  # OLMo 3 has them as text
            if "function_calls" not in self.template:
                raise BadRecord("the chat template ignores 'function_calls'", "Write them as 'tool_calls'")
            content = content or ""
        if calls := _objects(more.pop("tool_calls", None) or [], "'tool_calls'"):
            more["tool_calls"] = list(map(_call, calls))
        if message["role"] == TOOL and isinstance(content, dict):
            content = json.dumps(content, ensure_ascii=False)
        if content is not None or not calls:
            message["content"] = _content(content)
        return message | more, bool(weight and train)

    def _turns(self, record: dict[str, Any], in_table: bool) -> tuple[list[Message], int, bool] | None:
        """The messages, how many of them are only a prompt, and whether they were two texts."""
        for name in [self.column] if self.column else MESSAGE_COLUMNS:
            if _is_given(record.get(name)):
                return _objects(record.get(name), repr(name)), 0, False
        is_alpaca = _is_given(record.get("output")) and _is_given(record.get("instruction"))
        if _is_given(record.get("completion")) or (_is_given(record.get("prompt")) and not is_alpaca):
            return _prompt_and_completion(record, in_table)
        if not (_is_given(record.get("instruction")) or _is_given(record.get("output"))):
            return None
        history = _parsed(record.get("history") or [], "'history'")
        asked = [each for each in (record.get("instruction"), record.get("input")) if each]
        if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
            raise BadRecord("'history' is not a list of pairs")
        if not all(isinstance(each, str) for each in asked):
            raise BadRecord("'instruction' or 'input' is not a string")
        pairs = [*history, ["\n\n".join(asked), record.get("output")]]
        turns = [{"role": role, "content": pair[at]} for pair in pairs for at, role in enumerate((USER, ASSISTANT))]
        return turns, 0, False

    def chat_of(self, record: dict[str, Any], *, in_table: bool) -> Chat | None:
        """None for a record whose fields are null or blank. `in_table` says that each value is a cell's text."""
        if (turns := self._turns(record, in_table)) is None or not turns[0]:
            return None
        found, in_prompt = list(map(self._message, turns[0])), turns[1]
        if _is_given(system := record.get("system")):
            if ROLES.get(found[0][0]["role"]) != SYSTEM:
                found, in_prompt = [({"role": SYSTEM, "content": _content(system)}, False), *found], in_prompt + 1
            elif found[0][0].get("content") != system:
                raise BadRecord("'system' differs from the system message", "Keep one of them")
        replies = [at for at, (each, counts) in enumerate(found) if counts and each["role"] == ASSISTANT]
        learned = [at for at in replies if at >= in_prompt]
        variables = variables_in(record.get("chat_template_kwargs")) if record.get("chat_template_kwargs") else {}
        if record.get("functions") and (functions := _objects(record.get("functions"), "'functions'")):
            variables["tools"] = [{"type": "function", "function": each} for each in functions]
        for name in ("tools", "documents"):
            if record.get(name) and (listed := _objects(record.get(name), repr(name))):
                variables[name] = listed
        messages = [each for each, _ in found]
        return Chat(messages, tuple(learned[-self.last_only :]), variables, turns[2] and len(messages) == 2)
