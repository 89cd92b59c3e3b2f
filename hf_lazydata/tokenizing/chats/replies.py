"""Which characters of a rendered chat carry loss, and how many rows it takes.

The rule: a reply is what rendering it adds to the generation prompt for it, through the token that stops it. It is
learned in the longest rendering of the chat that still starts with all that. So where a template rewrites a reply once
more follows, the chat becomes several rows.

The rule is applied to an outline, once for each shape, and its positions are carried over to each real rendering by
counting the template's own tags. Applying it takes two renderings a reply. To keep long chats linear, each kind of
exchange is first tried in a short chat: if none is rewritten there, the long one is one row.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from hf_lazydata.sources.columns import BadRecord
from hf_lazydata.tokenizing.chats.anchors import Anchors
from hf_lazydata.tokenizing.chats.outline import CALL, CONTENT, MARKER, Outline, Shape
from hf_lazydata.tokenizing.chats.records import ASSISTANT, ROLES, SYSTEM, USER, Chat
from hf_lazydata.tokenizing.chats.template import CLOSES, OPENS, Refusal, Template, shared_start, unclear

Characters = tuple[int, int]
SHAPES_KEPT = 4096
FEW_REPLIES = 3
MARK = re.compile(f"{OPENS}|{CLOSES}")


class ChatRow(NamedTuple):
    """The rendering of the first `messages`, with any `stop` added that only the next role would write."""

    messages: int
    text: str
    spans: dict[int, Characters]  # by message
    stop: str = ""


class Rendered(NamedTuple):
    """
    Attributes:
        rows: The text of each, and where what is learned starts and ends in it, in turn.
        left_out: What the template does not write, though the chat has it.
    """

    rows: list[tuple[str, list[int]]]
    left_out: frozenset[str] = frozenset()


def _ignored(what: str) -> BadRecord:
    return BadRecord(f"the chat template ignores {what}", "Pass a chat_template= that writes it")


class _Rule:
    def __init__(self, template: Template, outline: Outline) -> None:
        self._template, self._outline = template, outline

    def _render(self, count: int, **how: bool) -> str:
        return str(self._template.render(self._outline.messages[:count], self._outline.variables, **how))

    def ends(self, text: str) -> list[int]:
        """For each message, where the last marker up to its own ends."""
        ends = [0] * (len(self._outline.messages) + 1)
        for number, _, end in self._outline.markers(text):
            ends[self._outline.places[number].message + 1] = end
        return list(accumulate(ends, max))[1:]

    def row(self, count: int, *, ends_with_reply: bool) -> ChatRow:
        text, ending = self._render(count), self._template.ending
        stop = ending.next_role["tool_calls" in self._outline.messages[count - 1]] if ends_with_reply else ""
        stop = stop.removeprefix(ending.trailer)
        return ChatRow(count, text + stop, {}, stop)

    def _start(self, index: int, text: str) -> int:
        if index == 0:  # a greeting, which nothing prompts
            markers = self._outline.markers(text)
            return next((start for n, start, _ in markers if self._outline.places[n].message == 0), len(text))
        if text.startswith(prompt := self._render(index, prompt=True)):
            return len(prompt)
        # The prompt opens something that the reply lacks, such as reasoning, or the reply changes what came before.
        at, prompt = self.ends(text)[index - 1], prompt[self.ends(prompt)[index - 1] :]
        shared = shared_start(prompt, text[at:])
        cut = [tag.start() for tag in self._template.tags.finditer(prompt) if tag.start() < shared < tag.end()]
        return at + min([shared, *cut])

    def reply(self, index: int) -> ChatRow:
        """As the last of its chat."""
        row = self.row(index + 1, ends_with_reply=True)
        start, end = self._start(index, row.text), len(row.text)
        end = end if row.stop else len(row.text.removesuffix(self._template.ending.trailer))
        for number, at, _ in self._outline.markers(row.text):
            if (self._outline.places[number].message == index) != (start <= at < end):
                raise unclear(f"message {index + 1} is not written as one stretch after the generation prompt")
        return row._replace(spans={index: (start, max(start, end))})

    def rows(self, learned: Sequence[int]) -> list[ChatRow]:
        count = len(self._outline.messages)
        rows = [] if count - 1 in learned else [self.row(count, ends_with_reply=False)]
        for index in reversed(learned):
            own = self.reply(index)
            through = own.text[: own.spans[index][1]]
            if (longer := next((row for row in rows if row.text.startswith(through)), None)) is None:
                rows.append(own)
            else:
                longer.spans.update(own.spans)
        return [row for row in reversed(rows) if row.spans or not learned]

    def left_out(self, row: ChatRow) -> Iterator[str]:
        """Raises if that is a whole message or a tool call."""
        written = {number for number, *_ in self._outline.markers(row.text)}
        places, messages = self._outline.places, self._outline.messages
        shown = {places[number].message for number in written}
        for index, part in (
            place for n, place in enumerate(places) if n not in written and place.message < row.messages
        ):
            if index >= 0 and index not in shown and part in (CALL, CONTENT):
                is_system = ROLES.get(role := messages[index]["role"]) == SYSTEM
                what = "the system prompt" if is_system else f"message {index + 1} (role {role!r})"
                raise _ignored(f"the tool call of {what}" if part == CALL else what)
            if index in row.spans and part == CALL:
                raise _ignored(f"a tool call of message {index + 1}")
            if index < 0 or index in row.spans:
                yield "part of a reply" if part == CONTENT else part

    def edges(self, row: ChatRow) -> list[int]:
        """Generation marks may leave out part of a reply, or take in another role's words."""
        spans = sorted(row.spans.values())
        if self._template.has_marks:
            parts = MARK.split(self._render(row.messages, marked=True))
            if "".join(parts) + row.stop != row.text:
                raise unclear("it changes the text of its generation blocks")
            cuts, messages, places = list(accumulate(map(len, parts))), self._outline.messages, self._outline.places
            cuts[-2:] = [len(row.text) if cut == cuts[-1] else cut for cut in cuts[-2:]]
            marks = list(zip(cuts[:-1:2], cuts[1::2], strict=True))
            said = [(at, places[number].message) for number, at, _ in self._outline.markers(row.text)]
            others = [at for at, index in said if index >= 0 and messages[index]["role"] != ASSISTANT]
            spans = [(max(a, c), min(b, d)) for a, b in spans for c, d in marks if a < d and c < b]
            spans += [(a, b) for a, b in marks if bisect_left(others, a) < bisect_left(others, b)]
        edges: list[int] = []
        for start, end in sorted(spans):
            if edges and start <= edges[-1]:
                edges[-1] = max(end, edges[-1])
            else:
                edges += [start, end]
        return edges


def _short_chats(shapes: tuple[Shape, ...], plain: Shape) -> Iterator[tuple[int, tuple[Shape, ...], int]]:
    """For each reply: a chat that keeps only its neighbours and what kinds of turn follow, and its place in that."""
    replies = [index for index, shape in enumerate(shapes) if shape.role == ASSISTANT]
    users = [index for index, shape in enumerate(shapes) if shape.role == USER]
    user = shapes[users[0]]
    for number, index in enumerate(replies):
        start = replies[number - 1] + 1 if number else 0
        stop = replies[number + 1] + 1 if number + 1 < len(replies) else len(shapes)
        before = shapes[: start and ROLES.get(shapes[0].role) == SYSTEM]
        before += (user, shapes[start - 1]) if start and shapes[start].role != USER else ()
        after = shapes[stop : stop + len(shapes[stop - 1].calls)]
        after = (*after, plain) if after and all(each.role not in (USER, ASSISTANT) for each in after) else ()
        after += (user, plain) if users[-1] >= stop else ()
        yield index, before + shapes[start:stop] + after, len(before) + index - start


class Plan(NamedTuple):
    """For the chats of one shape: each row's number of messages, its added stop, and its edges."""

    rows: list[tuple[int, str, Anchors]]
    left_out: frozenset[str]


class Replies:
    """Renders chats by one template."""

    def __init__(self, template: Template) -> None:
        self._template = template
        self._plan = lru_cache(SHAPES_KEPT)(self._plan_for)
        self._framing = lru_cache(SHAPES_KEPT)(self._framing_in)
        self._top = lru_cache(SHAPES_KEPT)(self._top_of)

    def _top_of(self, shapes: tuple[Shape, ...], variables: str) -> str:
        """The rendering of a chat's first messages, which end with a reply."""
        return _Rule(self._template, Outline.of(shapes, variables)).row(len(shapes), ends_with_reply=True).text

    def _framing_in(self, shapes: tuple[Shape, ...], variables: str, index: int) -> tuple[str, str] | None:
        """The text from the marker before a reply to its start, and from its last to its end, if it stays as it is."""
        rule = _Rule(self._template, Outline.of(shapes, variables))
        with suppress(BadRecord):
            own = rule.reply(index)
            (start, end), ends = own.spans[index], rule.ends(own.text)
            whole = own if index == len(shapes) - 1 else rule.row(len(shapes), ends_with_reply=False)
            if whole.text.startswith(own.text[:end]) and 0 < ends[index - 1] < ends[index]:
                return own.text[ends[index - 1] : start], own.text[ends[index] : end]
        return None

    def _one_row(
        self, rule: _Rule, shapes: tuple[Shape, ...], variables: str, learned: Sequence[int]
    ) -> ChatRow | None:
        """None unless the short chats show that it is one."""
        if shapes[0].role == ASSISTANT or not any(shape.role == USER for shape in shapes):
            return None
        plain = self._template.shaper.message(self._template.adapted({"role": ASSISTANT, "content": "?"}))
        framings = {index: self._framing(short, variables, at) for index, short, at in _short_chats(shapes, plain)}
        if not all(framings.values()):
            return None
        row = rule.row(len(shapes), ends_with_reply=shapes[-1].role == ASSISTANT)
        ends = rule.ends(row.text)
        for index, framing in framings.items():
            lead, tail = framing or ("", "")
            if not (row.text.startswith(lead, ends[index - 1]) and row.text.startswith(tail, ends[index])):
                return None
            row.spans[index] = ends[index - 1] + len(lead), ends[index] + len(tail)
        # A late message may still change the top, as a second system prompt does.
        first = min(framings)
        if not row.text.startswith(self._top(shapes[: first + 1], variables)[: row.spans[first][1]]):
            return None
        is_stopped = not row.stop or len(shapes) - 1 in learned
        return row._replace(spans={index: row.spans[index] for index in learned}) if is_stopped else None

    def _plan_for(self, shapes: tuple[Shape, ...], variables: str, learned: tuple[int, ...]) -> Plan | None:
        """None where the template refuses the outline, which need not mean that it refuses the chat."""
        rule = _Rule(self._template, Outline.of(shapes, variables))
        try:
            row = self._one_row(rule, shapes, variables, learned) if len(learned) > FEW_REPLIES else None
            rows = [row] if row else rule.rows(learned)
        except Refusal:
            return None
        left_out = frozenset(part for row in rows for part in rule.left_out(row))
        tags = self._template.tags
        return Plan([(row.messages, row.stop, Anchors(row.text, rule.edges(row), tags)) for row in rows], left_out)

    def _alone(self, chat: Chat) -> Iterator[tuple[str, list[int]]]:
        """The rule on the chat's own texts, for when they quote what would be counted."""
        rule = _Rule(self._template, Outline.whole(chat.messages, chat.variables))
        for row in rule.rows(chat.learned):
            list(rule.left_out(row))
            text, cuts = self._template.render(chat.messages[: row.messages], chat.variables), [0, *rule.edges(row)]
            if MARKER.sub("", row.text) != text + row.stop:
                raise unclear("it rewrites the end of a message")
            sizes = (len(MARKER.sub("", row.text[start:stop])) for start, stop in pairwise(cuts))
            yield text + row.stop, list(accumulate(sizes))

    def adapted(self, chat: Chat) -> Chat:
        return Chat(list(map(self._template.adapted, chat.messages)), chat.learned, chat.variables)

    def whole_texts(self, chats: Sequence[Chat]) -> list[str | None]:
        """Of adapted chats. Rendering many in one call is faster; None is left where that cannot be done."""
        with suppress(Refusal):
            plain = [chat.messages for chat in chats if not chat.variables]
            texts = iter(self._template.render(plain, {}) if plain else ())
            return [None if chat.variables else next(texts) for chat in chats]
        return [None] * len(chats)

    def rendered(self, chat: Chat, whole_text: str | None = None) -> Rendered:
        """Of an adapted chat."""
        shaper, rows = self._template.shaper, []
        plan = self._plan(tuple(map(shaper.message, chat.messages)), shaper.variables(chat.variables), chat.learned)
        for count, stop, anchors in plan.rows if plan else ():
            text = whole_text if count == len(chat.messages) else None
            text = (text or self._template.render(chat.messages[:count], chat.variables)) + stop
            if (edges := anchors.found_in(text)) is not None:
                rows.append((text, edges))
        if plan and len(rows) == len(plan.rows):
            return Rendered(rows, plan.left_out)
        return Rendered(list(self._alone(chat)), plan.left_out if plan else frozenset())
