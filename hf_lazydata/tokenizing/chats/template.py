"""A chat template, and what a few trial chats show of it: the forms of message that it takes, and how a reply ends."""

import datetime
import json
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import product, takewhile
from typing import Any, NamedTuple

from jinja2 import TemplateSyntaxError

from hf_lazydata.errors import OptionError, shown
from hf_lazydata.sources.columns import BadRecord
from hf_lazydata.tokenizing.chats.outline import MARKER, SLOT, Outline, Shape, Shaper
from hf_lazydata.tokenizing.chats.records import ASSISTANT, ROLES, SYSTEM, TOOL, USER, Message

TAG = r"<[^<>\s'\"{}]{1,40}>|\[/?[A-Z_]{2,30}\]|(?<=['\"])/[a-z_]{4,20}(?=['\"])"
GENERATION = re.compile(r"(\{%[-+]?)\s*(end)?generation\s*([-+]?%\})")
OPENS, CLOSES = "Qz7xOPENSx7zQ", "Qz7xCLOSESx7zQ"
CALL_KEYS = ("id", "type", "function")


class Refusal(BadRecord):
    """The template raised an error."""


def unclear(why: str) -> BadRecord:
    remedy = "Pass a chat_template= that writes each reply after its generation prompt, and closes it with a token"
    return BadRecord(f"the chat template leaves it unclear which tokens are the replies: {why}", remedy)


def shared_start(text: str, other: str) -> int:
    """How many characters at their starts are the same."""
    return sum(takewhile(bool, map(operator.eq, text, other)))


def tells_the_date(text: str) -> bool:
    return "strftime_now" in text


def _dated(text: str, day: str) -> str:
    """apply_chat_template takes no clock, so a macro of that name hides its own."""
    date, codes = datetime.date.fromisoformat(day), sorted(set(re.findall(r"%-?[a-zA-Z]", text)))
    filters = "".join(f" | replace('{code}', {json.dumps(date.strftime(code))})" for code in codes)
    return f"{{% macro strftime_now(format) %}}{{{{ format{filters} }}}}{{% endmacro +%}}{text}"


def _mark(match: re.Match[str]) -> str:
    """Prints where a generation block starts or ends, and treats white space as its tag did."""
    before, is_end, after = match.groups()
    if is_end:
        return f"{before} endgeneration %}}{{{{ '{CLOSES}' }}}}{{% if true %}}{{% endif {after}"
    return f"{before} if true %}}{{% endif %}}{{{{ '{OPENS}' }}}}{{% generation {after}"


class Ending(NamedTuple):
    """
    Attributes:
        trailer: What the template writes after the token that stops a last reply.
        next_role: Where a reply is stopped by the token of the next role: that after words, and after a tool call.
    """

    trailer: str = ""
    next_role: tuple[str, str] = ("", "")


class Template:
    """
    Attributes:
        tags: Finds the added tokens and the like that the template writes or looks for.
        has_marks: Whether it has `{% generation %}` blocks.
    """

    def __init__(self, tokenizer: Any, text: str, variables: dict[str, Any], day: str | None) -> None:
        self._tokenizer, self._variables = tokenizer, variables
        self._text = _dated(text, day) if day and tells_the_date(text) else text
        self._marked, self.has_marks = GENERATION.sub(_mark, self._text), GENERATION.search(text) is not None
        named = {token for token in tokenizer.special_tokens_map.values() if isinstance(token, str)}
        self._tokens = named | {token for token in tokenizer.get_added_vocab() if token.strip()}
        tags = named | {token for token in self._tokens if token in text} | set(re.findall(TAG, text))
        self.tags = re.compile(f"({'|'.join(map(re.escape, sorted(tags, key=len, reverse=True))) or '(?!)'})")
        self.shaper = Shaper(self.tags, frozenset(re.findall(r"\w+", text)))
        self._takes = cache(self._takes_content)

    def render(self, messages: Any, variables: dict[str, Any], *, marked: bool = False, prompt: bool = False) -> Any:
        """Of one list of messages, or of a list of them."""
        given = self._variables | variables | {"chat_template": self._marked if marked else self._text}
        try:
            return self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompt, **given)
        except TemplateSyntaxError as error:
            cause = f"line {error.lineno}: {shown(error.message or '')}"
            raise OptionError(f"The chat template is not valid Jinja ({cause}). Mend it.") from None
        except Exception as error:
            raise Refusal(f"the chat template refuses this chat ({str(error)[:200]!r})") from error

    # The forms that it takes

    def _shows(self, shapes: Sequence[Shape], index: int) -> bool:
        """Whether it writes the texts of one message as text."""
        outline = Outline.of(shapes, json.dumps({"tools": True} if any(each.calls for each in shapes) else {}))
        with suppress(Refusal):
            text = self.render(outline.messages, outline.variables)
            found = {number for number, *_ in outline.markers(text)}
            is_printed = re.search(r"""["']text["']: ?["']Qz7x|\{'key': |\\"key|None""", text)
            return not is_printed and all(n in found for n, each in enumerate(outline.places) if each.message == index)
        return False

    def _takes_content(self, role: str, as_parts: bool) -> bool:
        own = Shape(role, (SLOT,) if as_parts else SLOT, more=(("tool_call_id", '""'),) * (role == TOOL))
        if role == USER:
            return self._shows([own], 0)
        if ROLES.get(role) == SYSTEM:
            return self._shows([own, self._user], 0)
        call = [Shape(ASSISTANT, self._call_form[0], ((CALL_KEYS, self._call_form[1]),))] if role == TOOL else []
        return self._shows([self._user, *call, own], 1 + len(call))

    @property
    def _user(self) -> Shape:
        return Shape(USER, SLOT if self._takes(USER, False) else (SLOT,))

    @cached_property
    def _call_form(self) -> tuple[str | bool | None, bool]:
        """The content of a reply that only calls tools, and whether arguments have to be a string."""
        for is_string, content in product((False, True), (False, "", None)):
            if self._shows([self._user, Shape(ASSISTANT, content, ((CALL_KEYS, is_string),))], 1):
                return content, is_string
        return "", False

    def _adapted_call(self, call: dict[str, Any]) -> dict[str, Any]:
        function = call.get("function", call)
        function = function | {"arguments": json.dumps(function.get("arguments", {}), ensure_ascii=False)}
        return call | {"function": function} if "function" in call else function

    def adapted(self, message: Message) -> Message:
        """As it is, unless the template would refuse it in that form, or print it as Python or escaped JSON."""
        content = message.get("content")
        if type(content) is str and len(message) == 2 and self._takes(message["role"], False):
            return message
        as_parts = isinstance(content, list)
        if content is not None and not self._takes(message["role"], as_parts):
            if as_parts:
                message = message | {"content": "".join(each["text"] for each in content)}
            elif self._takes(message["role"], True):
                message = message | {"content": [{"type": "text", "text": content}]}
        if "tool_calls" in message:
            if content is None and self._call_form[0] is not False:
                message = message | {"content": self._call_form[0]}
            if self._call_form[1]:
                message = message | {"tool_calls": list(map(self._adapted_call, message["tool_calls"]))}
        return message

    # How a reply ends

    def _after_reply(self, reply: Message, *following: Message) -> str:
        """The template's own text, from the end of that reply's words to the next message's."""
        messages = [{"role": USER, "content": "?"}, reply, *following]
        parts = MARKER.split(self.render(list(map(self.adapted, messages)), {}))
        if "0" not in parts[1::2]:
            raise unclear("it does not write a reply as it is")
        return str(parts[2 * parts[1::2].index("0") + 2])

    def _tokens_in(self, text: str) -> list[re.Match[str]]:
        return [match for match in self.tags.finditer(text) if match[0] in self._tokens]

    def _next_role(self, following: str) -> str:
        first = self._tokens_in(following)[:1]
        return following[: first[0].end()] if first and not following[: first[0].start()].strip() else ""

    def _next_role_after_call(self) -> str:
        call = {"id": "call00000", "type": "function", "function": {"name": "Qz7x0x7zQ", "arguments": {}}}
        reply = {"role": ASSISTANT, "tool_calls": [call]}
        with suppress(BadRecord):
            following = self._after_reply(reply, {"role": TOOL, "tool_call_id": "call00000", "content": "Qz7x1x7zQ"})
            return self._next_role(following.removeprefix(self._after_reply(reply).rstrip()))
        return ""

    @cached_property
    def ending(self) -> Ending:
        """A reply is stopped by EOS, or else by the last token that closes it both in the middle and at the end."""
        reply = {"role": ASSISTANT, "content": "Qz7x0x7zQ"}
        last = between = self._after_reply(reply)
        with suppress(Refusal):  # a template for one turn
            between = self._after_reply(reply, {"role": USER, "content": "Qz7x1x7zQ"})
        if not last.strip() and (token := self._next_role(between)):
            return Ending(last, (token, self._next_role_after_call() or token))
        shared, eos = last[: shared_start(last, between)], self._tokenizer.eos_token
        tokens = self._tokens_in(shared) or self._tokens_in(last)
        if len(tokens) > 1 and last[tokens[-1].end() :].strip() not in ("", eos):
            tokens.pop()  # it opens the next turn, in a template that always prompts for one
        if stop := next((each for each in tokens if each[0] == eos), tokens[-1] if tokens else None):
            return Ending(last[stop.end() :])
        if not last:
            raise unclear("it does not close a reply")
        return Ending(last[len(last.rstrip()) :] if last.strip() else "")
