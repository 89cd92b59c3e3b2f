"""A normalizer as a table of what it makes of each character, and as itself for words in which context matters."""

import unicodedata
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from hf_lazydata.base.ragged import Array
from hf_lazydata.engines.config import Component, Unsupported, without_model
from hf_lazydata.engines.patterns import CODE_POINTS, KNOWN, classes_in, members, program_of
from hf_lazydata.kernels.types import END, START

# Words are normalized many at once, with this between them. It cannot overlap itself, and nothing changes it.
BETWEEN = "q#7z"
SPACE_MARK = "\u2581"
BY_CHARACTER = ("Lowercase", "Nmt", "StripAccents")
WITH_NEIGHBOURS = ("NFC", "NFD", "NFKC", "NFKD", "Precompiled", "BertNormalizer")
# Letters and symbols that join a neighbour in one composed character or one grapheme, as marks do.
JOINING = """
    D4E E33 EB3 1100-11FF 3131-318E 3200-321E 3260-327E A960-A97F D7B0-D7FF FF9E-FFDC 111C2-111C3 113D1 1193F 11941
    11A3A 11A84-11A89 11D46 11F02 16D63-16D6A 1F3FB-1F3FF
"""


@cache
def marks_and_joiners() -> tuple[Array, Array]:
    """The second includes what this Python does not know, which may be new marks."""
    marks, joiners = np.zeros((2, CODE_POINTS), bool)
    categories = np.array([unicodedata.category(chr(point)) for point in KNOWN.tolist()])
    marks[KNOWN], joiners[KNOWN] = np.isin(categories, ["Mn", "Mc", "Me"]), np.isin(categories, ["Cf", "Cn"])
    for first, _, last in (each.partition("-") for each in JOINING.split()):
        joiners[int(first, 16) : int(last or first, 16) + 1] = True
    return marks, joiners


def blanks() -> Array:
    found = members("WhitespaceSplit") | members(r"\s")
    found[ord(SPACE_MARK)] = True
    return found


class Normalizer:
    def __init__(self, steps: list[Component]) -> None:
        self.steps, self.kinds = steps, {step["type"] for step in steps}

    @property
    def heeds_neighbours(self) -> bool:
        return not self.kinds.isdisjoint(WITH_NEIGHBOURS)

    @cached_property
    def collapses(self) -> bool:
        """Whether blanks change by their neighbours. Raises for a step that could do so to anything else."""
        found = False
        for step in self.steps:
            if step["type"] == "Strip":
                found = True
            elif step["type"] == "Replace" and len(step["pattern"].get("String", "")) != 1:
                found = True
                if any((members(name) & ~blanks()).any() for name in classes_in(program_of(step["pattern"]))):
                    raise Unsupported("its normalizer replaces more than single characters and white space")
            elif step["type"] not in ("Replace", *BY_CHARACTER, *WITH_NEIGHBOURS):
                raise Unsupported(f"it has the normalizer {step['type']} in this place")
        return found

    @cached_property
    def _itself(self) -> Any:
        return without_model({"type": "Sequence", "normalizers": self.steps}, None).normalizer

    def _alone(self, word: str, place: int) -> str:
        before, after = BETWEEN * (not place & START), BETWEEN * (not place & END)
        if not (found := self._itself.normalize_str(before + word + after)).startswith(before) or not found.endswith(
            after
        ):
            raise Unsupported("its normalizer changes plain letters")
        return str(found[len(before) : len(found) - len(after)])

    def __call__(self, words: Sequence[str], places: Sequence[int] = ()) -> list[str]:
        """As each comes out within a text, or at the start or the end of one."""
        places = places or [0] * len(words)
        inner = [word for word, place in zip(words, places, strict=True) if not place]
        found = self._itself.normalize_str(BETWEEN.join(["", *inner, ""])).split(BETWEEN)
        together = iter(found[1:] if len(found) == len(inner) + 2 else (self._alone(word, 0) for word in inner))
        return [
            self._alone(word, place) if place else next(together) for word, place in zip(words, places, strict=True)
        ]
