"""Where the replies are in a rendered chat, found without searching the users' text.

The template is run on the same roles with markers for contents, which shows its own text around each. Where putting
the real contents in gives exactly the real rendering, the places are known. A template that rewrites contents, or a
message with tool calls, takes the second way: a reply is what rendering it adds to the prompt for it.
"""

import re
from functools import cached_property, lru_cache
from typing import Any

from hf_lazydata.sources.columns import BadRecord
from hf_lazydata.tokenizing.messages import ASSISTANT, Chat, Message

MARKER = re.compile("\ue000(\\d+)\ue001")
Replies = list[tuple[int, int]]


def _ambiguous(why: str) -> BadRecord:
    remedy = "Set a tokenizer.chat_template that keeps each reply as it is and closes it with a token"
    return BadRecord(f"the chat template leaves it unclear which tokens are the replies: {why}", remedy)


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        tokens = sorted((token for token in tokenizer.get_added_vocab() if token.strip()), key=len, reverse=True)
        self._token = re.compile("|".join(map(re.escape, tokens)) or "(?!)")
        self._skeleton = lru_cache(4096)(self._skeleton_of)

    def render(self, messages: Any, tools: Any = None, **options: Any) -> Any:
        """Of one list of messages, or of a list of them."""
        try:
            return self._tokenizer.apply_chat_template(messages, tools=tools, tokenize=False, **options)
        except Exception as error:
            raise BadRecord(f"the chat template refuses this chat ({str(error)[:200]!r})") from error

    def _end_of_turn(self, closing: str, following: str) -> int:
        """The length of what ends a reply, given what follows it when it is last, and what follows it here."""
        if token := self._token.search(closing):
            closing = closing[: token.end()]
        if not closing or not following.startswith(closing):
            raise _ambiguous("it does not close each reply in the same way")
        return len(closing)

    def _skeleton_of(self, roles: tuple[str, ...]) -> tuple[list[str], list[int], dict[int, int]] | None:
        """The template's own texts, the message between each two, and the length of each reply's ending."""
        marked = [{"role": role, "content": f"\ue000{index}\ue001"} for index, role in enumerate(roles)]
        parts = MARKER.split(self.render(marked))
        texts, order = parts[::2], [*map(int, parts[1::2])]
        endings = {}
        for index in (index for index, role in enumerate(roles) if role == ASSISTANT):
            *before, closing = MARKER.split(self.render(marked[: index + 1]))
            if order.count(index) != 1 or before[-1:] != [str(index)]:
                return None
            endings[index] = self._end_of_turn(closing, texts[order.index(index) + 1])
        return texts, order, endings

    def _by_markers(self, chat: Chat, text: str) -> Replies | None:
        messages = chat.messages
        if chat.tools or any(len(message) != 2 or "tool_calls" in message for message in messages):
            return None
        if (skeleton := self._skeleton(tuple([message["role"] for message in messages]))) is None:
            return None
        texts, order, endings = skeleton
        for trim in (False, True):
            parts, spans, at = [texts[0]], [], len(texts[0])
            for index, after in zip(order, texts[1:], strict=True):
                content = messages[index]["content"].strip() if trim else messages[index]["content"]
                if index in endings and index >= chat.first_learned:
                    spans.append((at, at + len(content) + endings[index]))
                parts += content, after
                at += len(content) + len(after)
            if "".join(parts) == text:
                return spans
        return None

    @cached_property
    def _after_turn(self) -> str:
        """What the template writes after a last reply's end-of-turn token."""
        marked: list[Message] = [{"role": "user", "content": "?"}, {"role": ASSISTANT, "content": "\ue0000\ue001"}]
        closing: str = MARKER.split(self.render(marked))[-1]
        return closing[self._end_of_turn(closing, closing) :]

    def _by_prefixes(self, chat: Chat, text: str) -> Replies:
        after_turn, spans = self._after_turn, []
        for index, message in enumerate(chat.messages):
            if message["role"] == ASSISTANT and index >= chat.first_learned:
                prompt = self.render(chat.messages[:index], chat.tools, add_generation_prompt=True)
                through = self.render(chat.messages[: index + 1], chat.tools).removesuffix(after_turn)
                if not text.startswith(through):
                    raise _ambiguous(f"it writes message {index + 1} differently when more follow")
                if not through.startswith(prompt) or prompt == self.render(chat.messages[:index], chat.tools):
                    raise _ambiguous(f"message {index + 1} does not start with a prompt for a reply")
                spans.append((len(prompt), len(through)))
        return spans

    def replies(self, chat: Chat, text: str) -> Replies:
        """The characters of `text` that are each reply and its end-of-turn token."""
        spans = self._by_markers(chat, text)
        return self._by_prefixes(chat, text) if spans is None else spans
