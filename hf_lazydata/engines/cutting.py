"""Cutting a long document so that its parts give the ids of the whole.

A cut goes after a letter or digit that is followed by a line end, CJK punctuation, or a space and another word. It is
accepted only if the ids of the text before it are the start of the ids of the text around it. The next part is then
encoded together with that context, whose ids are dropped. Cutting at line ends or within white space changes ids.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hf_lazydata.errors import TokenizerError
from hf_lazydata.ragged import Ragged

CANDIDATE = re.compile(r"[^\W_](?= [^\W_]|\r?\n|[。，、！？])")
CONTEXT = 64
# Cuts that are refused this often in a row are tried more and more rarely.
PATIENCE = 16
MAX_UNCUT_CHARACTERS = 100_000_000


class Part(NamedTuple):
    text: str
    skip: int  # ids at the start that belong to the context
    first: bool
    last: bool


class Cutter:
    def __init__(self, encode: Callable[[Sequence[str]], Ragged], longest_added_token: int) -> None:
        self._encode = encode
        self.width = CONTEXT + longest_added_token

    def context_length(self, context: str) -> int:
        return len(self._encode([context])[0]) if context else 0

    def _holds(self, text: str, at: int) -> bool:
        # Checked from two distances, so that an accident of where the context starts does not decide.
        starts = (at - self.width, at - 4 * self.width)
        ids = self._encode([text[start:stop] for start in starts for stop in (at, at + 2 * self.width)])
        after = [ids[row + 1][len(ids[row]) :].tolist() for row in (0, 2)]
        return after[0] == after[1] and all(
            len(ids[row]) and ids[row + 1][: len(ids[row])].tolist() == ids[row].tolist() for row in (0, 2)
        )

    def find(self, text: str, start: int = 0) -> tuple[int, str] | None:
        """The first good cut from `start` on, and its context."""
        at, refused = max(start, 4 * self.width), 0
        while (match := CANDIDATE.search(text, at)) and (at := match.end()) <= len(text) - 2 * self.width:
            if self._holds(text, at):
                return at, text[at - self.width : at]
            refused += 1
            at += 2 ** (refused // PATIENCE) - 1
        return None


class LongDocument:
    """Takes one document's text a stretch at a time, and gives it back in parts of about `size` characters."""

    def __init__(self, cutter: Cutter, size: int, context: str = "") -> None:
        self._cutter, self._size = cutter, size
        self._text = context
        self._skip = cutter.context_length(context)
        self._first = not context
        self._searched = size

    def add(self, text: str) -> Iterator[Part]:
        self._text += text
        start = 0
        while found := self._cutter.find(self._text, max(self._searched, start + self._size)):
            cut, context = found
            yield Part(self._text[start:cut], self._skip, self._first, last=False)
            start, self._skip, self._first = cut - len(context), self._cutter.context_length(context), False
            self._searched = cut
        self._text = self._text[start:]
        self._searched = len(self._text) - 2 * self._cutter.width - 1
        if len(self._text) > MAX_UNCUT_CHARACTERS:
            raise TokenizerError(
                f"A document runs for more than {MAX_UNCUT_CHARACTERS:,} characters with no word end at which it can "
                f"be cut (from {self._text[:40]!r}). Part it into documents with sample_by= or separator=."
            )

    def rest(self, *, last: bool) -> Part:
        return Part(self._text, self._skip, self._first, last)
