"""Carrying positions over from a rendered outline to a rendered chat.

Each position is known as "after the third `<|im_end|>`". A user's words can add such a text but never remove one, so
where the chat has exactly as many as the outline, they are the same ones.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence

from hf_lazydata.tokenizing.chats.outline import MARKER


def _starts(text: str, anchor: str) -> list[int]:
    """The empty anchor stands for the end of the text."""
    found, at = [], text.find(anchor) if anchor else len(text)
    while at >= 0:
        found.append(at)
        at = text.find(anchor, at + 1)
    return found


def _anchor(before: str, after: str, tags: re.Pattern[str], *, is_last: bool) -> tuple[str, int] | None:
    """Given the template's own text on both sides of a position: a part of it, and the position's offset in that."""
    earlier, later = list(tags.finditer(before)), tags.search(after)
    if earlier or (before.strip() and not later):
        text = before[earlier[-1].start() :] if earlier else before.lstrip()
        return text, len(text)
    if after.strip():
        return after[: later.end()] if later else after.rstrip(), 0
    return ("", -len(after)) if is_last else None


class Anchors:
    def __init__(self, outline: str, positions: Sequence[int], tags: re.Pattern[str]) -> None:
        cuts = [0, *(edge for marker in MARKER.finditer(outline) for edge in marker.span()), len(outline)]
        self._positions: list[tuple[str, int, int]] | None = []  # an anchor, which of them, and the offset from it
        starts: dict[str, list[int]] = {}
        for at in positions:
            own = min(bisect_right(cuts, at) - 1, len(cuts) - 2) // 2 * 2
            before, after = outline[cuts[own] : at], outline[at : cuts[own + 1]]
            if (found := _anchor(before, after, tags, is_last=own == len(cuts) - 2)) is None:
                self._positions = None
                break
            anchor, offset = found
            if anchor not in starts:
                starts[anchor] = _starts(outline, anchor)
            self._positions.append((anchor, bisect_right(starts[anchor], at - offset) - 1, offset))
        self._counts = {anchor: len(each) for anchor, each in starts.items()}

    def found_in(self, text: str) -> list[int] | None:
        """None if they cannot be told for certain."""
        starts = {anchor: _starts(text, anchor) for anchor in self._counts}
        if self._positions is None or any(len(starts[anchor]) != count for anchor, count in self._counts.items()):
            return None
        return [starts[anchor][which] + offset for anchor, which, offset in self._positions]
