"""Cutting a long document so that its parts give the ids of the whole.

A cut goes after a letter or digit that is followed by a line end, CJK punctuation, or a space and another word. It is
accepted only if no token can span it, and the ids of the text before it are the start of those around it. The next
part is encoded with that context, whose ids are dropped. Cutting after a line end or in white space changes ids.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from hf_lazydata.base.ragged import Ragged
from hf_lazydata.base.utf8 import Bytes, character_start
from hf_lazydata.engines.config import Config, without_model
from hf_lazydata.engines.tokenizer import Snapshot, TokenizerOutline
from hf_lazydata.errors import TokenizerError

CANDIDATE = re.compile(r"[^\W_](?= [^\W_]|\r?\n|[。，、！？])")
INVALID = re.compile("[\udc80-\udcff]")
CONTEXT = 64
# Cuts tried in one stretch of text. Where all are refused, the stretches searched lie further and further apart.
TRIES = 24
MAX_UNCUT_BYTES = 32_000_000
SEARCH_BYTES = 1 << 13


SPACES = " \u2581\u0120"  # as vocabularies spell one


class Seams:
    """Tells whether a token could span a place in a text.

    Trying a cut on the text around it is not proof: in repetitive text, which tokens form can depend on where the
    repetition began, far back. So a cut also needs a reason why no token can ever lie across it.
    """

    def __init__(self, tokenizer: Snapshot, outline: TokenizerOutline) -> None:
        self._tokenizer, self._outline, self._added = tokenizer, outline, outline.added_tokens
        self.longest_added_token = max(map(len, self._added), default=0)

    @cached_property
    def _entries(self) -> str:
        config = self._tokenizer.config
        return "\0".join(Config.parse(config).model.ids if config else self._tokenizer.python.get_vocab())

    @cached_property
    def _splitter(self) -> Any:
        return without_model(self._outline.normalizer, self._outline.pre_tokenizer)

    def _words(self, text: str) -> list[str]:
        normalizer, pre_tokenizer = self._splitter.normalizer, self._splitter.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(text)] if pre_tokenizer else [text]

    def is_seam(self, before: str, after: str) -> bool:
        pair = before[-1] + after[0]
        for token in self._added:
            if pair in token and token in before[1 - len(token) :] + after[: len(token) - 1]:
                return False
        if self._outline.model is None:
            return not any(before[-1] + each in self._entries for each in (SPACES if after[0] == " " else after[0]))
        left, both = self._words(before), self._words(before + after)
        if both[: len(left)] == left:
            return True  # the model never sees the two sides together
        # Not within a Unigram's word: it breaks ties by the rounding of sums that run from the word's start.
        if self._outline.model != "BPE" or len(both) < len(left):
            return False
        word, start = both[len(left) - 1], left[-1]
        return bool(start) and word.startswith(start) and word[len(start) - 1 : len(start) + 1] not in self._entries


class Part(NamedTuple):
    data: bytearray
    skip: int  # ids at the start that belong to the context
    first: bool
    last: bool


class Cutter:
    def __init__(self, encode: Callable[[Sequence[str]], Ragged], seams: Seams) -> None:
        self._encode, self._seams = encode, seams
        self.width = CONTEXT + seams.longest_added_token
        self.reach = 16 * self.width + 4  # the most bytes to either side of a cut that decide on it

    def context_length(self, context: str) -> int:
        return len(self._encode([context])[0]) if context else 0

    def _holds(self, text: str, at: int) -> bool:
        if not self._seams.is_seam(text[at - self.width : at], text[at : at + self.width]):
            return False
        # Tried from two distances, so that an accident of where the context starts does not decide.
        starts = (at - self.width, at - 4 * self.width)
        ids = self._encode([text[start:stop] for start in starts for stop in (at, at + 2 * self.width)])
        after = [ids[row + 1][len(ids[row]) :].tolist() for row in (0, 2)]
        return after[0] == after[1] and all(
            len(ids[row]) and ids[row + 1][: len(ids[row])].tolist() == ids[row].tolist() for row in (0, 2)
        )

    def find(self, data: Bytes, start: int = 0) -> tuple[int, str] | None:
        """The offset of a good cut in UTF-8 text, soon after `start`, and its context."""
        refused = 0
        while start < len(data):
            base = character_start(data, max(start - self.reach, 0))
            text = bytes(data[base : start + SEARCH_BYTES + self.reach]).decode(errors="surrogateescape")
            at = max(len(bytes(data[base:start]).decode(errors="ignore")), 4 * self.width)
            for attempt in range(TRIES):
                if not (match := CANDIDATE.search(text, at + attempt**2, len(text) - 2 * self.width)):
                    break
                at = match.end()
                around = text[at - 4 * self.width : at + 2 * self.width]
                if not INVALID.search(around) and self._holds(text, at):
                    return base + len(text[:at].encode(errors="surrogateescape")), text[at - self.width : at]
                refused += 1
            start += SEARCH_BYTES << min(refused // TRIES, 7)
        return None


class LongDocument:
    """Takes one document's text a stretch at a time, and gives it back in parts of at least `size` bytes."""

    def __init__(self, cutter: Cutter, size: int, context: str = "") -> None:
        self._cutter, self._size = cutter, size
        self._data = bytearray(context.encode())
        self._skip = cutter.context_length(context)
        self._first = not context
        self._searched = 0

    def add(self, data: Bytes) -> Iterator[Part]:
        self._data += data
        while found := self._cutter.find(self._data, max(self._searched, self._size)):
            cut, context = found
            yield Part(self._data[:cut], self._skip, self._first, last=False)
            del self._data[: cut - len(context.encode())]
            self._skip, self._first, self._searched = self._cutter.context_length(context), False, 0
        self._searched = len(self._data) - self._cutter.reach
        if len(self._data) > MAX_UNCUT_BYTES:
            raise TokenizerError(
                f"A document runs for more than {MAX_UNCUT_BYTES:,} bytes with no word end at which it can be cut. "
                "Part it into documents with sample_by= or separator=."
            )

    def rest(self, *, last: bool) -> Part:
        return Part(self._data, self._skip, self._first, last)
