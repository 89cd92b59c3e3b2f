"""A pre-tokenizer as programs for the splitting kernel, and the places at which it provably always splits.

Only the structure of a pattern is read here. Which characters a class has is asked of the tokenizers library.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array
from hf_lazydata.engines.config import Component, Unsupported
from hf_lazydata.io.kept import kept
from hf_lazydata.kernels.types import (
    FORK,
    ISOLATE,
    JUMP,
    KEEP_ONLY,
    MATCH,
    MOST_INSTRUCTIONS,
    NOT_BEFORE,
    REMOVE,
    RUN,
    TO_BYTES,
)

CODE_POINTS = 0x110000
# The planes in use. A text with any other character goes to the reference.
KNOWN = np.r_[0:0xD800, 0xE000:0x33500, 0xE0000:0xE0200]
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
ESCAPE = r"\\(?:[pPx]\{[^}]*\}|x\w\w|u\w{4}|[sSdDwWrntfv]|\W)"
CLASS = rf"\[(?:{ESCAPE}|[^][\\]|\[(?:{ESCAPE}|[^][\\])+\])+\]"
ATOM = re.compile(rf"{CLASS}|{ESCAPE}|[^][\\(){{}}|?*+^$]")
QUANTIFIER = re.compile(r"[?*+]|\{(\d+)(,(\d*))?\}|")
MANY = 2**31 - 1
# One character matches these regardless of case, as ß does "ss".
FOLDED = re.compile("ss|st|f[fil]|[^\0-\x7f]", re.IGNORECASE)


class Instruction(NamedTuple):
    operation: int
    operand: Any = 0  # the name of a class, or how far to jump
    least: int = 1
    most: int = 1


class SplitStep(NamedTuple):
    program: list[Instruction]
    action: int


def points_of(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def text_of(points: Array) -> str:
    return points.astype(np.uint32).tobytes().decode("utf-32-le")


def _probed(name: str) -> bytes:
    import tokenizers
    from tokenizers import pre_tokenizers as splitters

    found = np.zeros(CODE_POINTS, bool)
    if name in ("WhitespaceSplit", "Punctuation", "Digits"):
        splitter = splitters.Digits(True) if name == "Digits" else getattr(splitters, name)()
        pieces = [piece for piece, _ in splitter.pre_tokenize_str(f"a{'a'.join(text_of(KNOWN))}a")]
        found[np.setdiff1d(KNOWN, points_of("".join(pieces)))] = True
        found[points_of("".join(each for each in pieces if len(each) == 1 and each != "a"))] = True
    else:
        found[KNOWN] = True
        found[points_of(tokenizers.normalizers.Replace(tokenizers.Regex(name), "").normalize_str(text_of(KNOWN)))] = (
            False
        )
    return np.packbits(found).tobytes()


def members(name: str) -> Array:
    """Of a class in a pattern, or of what a pre-tokenizer of that name parts from letters."""
    import tokenizers

    data = kept(key_of("members", name, tokenizers.__version__, len(KNOWN)), lambda: _probed(name))
    return np.unpackbits(np.frombuffer(data, np.uint8)).view(bool)


class _Parser:
    """Classes with greedy counts, alternatives, optional groups, and a class that must not follow."""

    def __init__(self, pattern: str) -> None:
        self._pattern, self._at = pattern, 0

    def _taken(self, text: str) -> bool:
        is_there = self._pattern.startswith(text, self._at)
        self._at += len(text) * is_there
        return is_there

    def _require(self, condition: object) -> None:
        if not condition:
            raise Unsupported(f"its pattern has {self._pattern[max(self._at - 2, 0) :][:12]!r}")

    def _atom(self, any_case: bool) -> str:
        self._require(found := ATOM.match(self._pattern, self._at))
        assert found
        self._at = found.end()
        return f"(?i:{found[0]})" if any_case else found[0]

    def _item(self, any_case: bool) -> list[Instruction]:
        if self._taken("(?!"):
            atom = self._atom(any_case)
            self._require(self._taken(")"))
            return [Instruction(NOT_BEFORE, atom)]
        start = self._at
        if (folds := self._taken("(?i:")) or self._taken("(?:") or self._taken("("):
            group, inner = self.alternatives(any_case or folds), self._pattern[start + 4 : self._at]
            self._require(self._taken(")") and not (folds and (FOLDED.search(inner) or "\\" in inner or "[^" in inner)))
            return [Instruction(FORK, len(group) + 1), *group] if self._taken("?") else group
        atom, count = self._atom(any_case), QUANTIFIER.match(self._pattern, self._at)
        assert count
        self._at = count.end()
        if count[1]:
            return [Instruction(RUN, atom, int(count[1]), int(count[3] or MANY) if count[2] else int(count[1]))]
        return [Instruction(RUN, atom, int(count[0] in ("", "+")), 1 if count[0] in ("", "?") else MANY)]

    def alternatives(self, any_case: bool = False) -> list[Instruction]:
        first: list[Instruction] = []
        while self._pattern[self._at : self._at + 1] not in ("", "|", ")"):
            first += self._item(any_case)
        if not self._taken("|"):
            return first
        rest = self.alternatives(any_case)
        return [Instruction(FORK, len(first) + 2), *first, Instruction(JUMP, len(rest) + 1), *rest]

    def whole(self) -> list[Instruction]:
        program = [*self.alternatives(), Instruction(MATCH)]
        matches_nothing = any(program[at].operation != RUN for at in _reached(program, 0))
        self._require(self._at == len(self._pattern) and len(program) <= MOST_INSTRUCTIONS and not matches_nothing)
        return program


def _reached(program: list[Instruction], at: int, *, past_checks: bool = True) -> set[int]:
    """The instructions that look at the next character, or end the match, from `at` on."""
    operation, operand, least, _ = program[at]
    if operation in (FORK, JUMP):
        targets = [at + operand, *[at + 1] * (operation == FORK)]
        return {found for each in targets for found in _reached(program, each, past_checks=past_checks)}
    goes_on = (operation == RUN and not least) or (operation == NOT_BEFORE and past_checks)
    return {at} | (_reached(program, at + 1, past_checks=past_checks) if goes_on else set())


def program_of(pattern: dict[str, str]) -> list[Instruction]:
    literal = "".join(f"\\x{{{ord(each):X}}}" for each in pattern.get("String", ""))
    return _Parser(pattern.get("Regex", literal)).whole()


def _of_class(name: str, most: int, action: int) -> SplitStep:
    return SplitStep([Instruction(RUN, name, 1, most), Instruction(MATCH)], action)


def split_steps(step: Component) -> list[SplitStep]:
    """What one pre-tokenizer does, besides any prefix."""
    kind, behavior = step["type"], (step.get("behavior"), step.get("invert", False))
    actions = {("Isolated", False): ISOLATE, ("Removed", False): REMOVE, ("Removed", True): KEEP_ONLY}
    if kind == "Split" and behavior in actions:
        return [SplitStep(program_of(step["pattern"]), actions[behavior])]
    if kind == "Punctuation" and behavior[0] in ("Isolated", "Contiguous"):
        return [_of_class(kind, 1 if behavior[0] == "Isolated" else MANY, ISOLATE)]
    if kind == "Digits":
        return [_of_class(kind, 1 if step["individual_digits"] else MANY, ISOLATE)]
    if kind in ("WhitespaceSplit", "BertPreTokenizer"):
        return [_of_class("WhitespaceSplit", 1, REMOVE), *[_of_class("Punctuation", 1, ISOLATE)] * (kind[0] == "B")]
    if kind == "Metaspace":
        mark = f"\\x{{{ord(step['replacement']):X}}}"
        return [SplitStep(program_of({"Regex": f"{mark}[^{mark}]*"}), ISOLATE)] * step["split"]
    if kind == "ByteLevel":
        return [*[SplitStep(program_of({"Regex": GPT2}), ISOLATE)] * step["use_regex"], SplitStep([], TO_BYTES)]
    raise Unsupported(f"it has these settings of the pre-tokenizer {kind}")


def classes_in(program: list[Instruction]) -> Iterator[str]:
    return (each.operand for each in program if each.operation in (RUN, NOT_BEFORE))


def openers(program: list[Instruction], at: int, sets: dict[str, Array]) -> Array:
    """The kinds of characters before which a match can go on from `at`."""
    reached = [program[each] for each in _reached(program, at)]
    return np.array(
        np.any([sets[each.operand] if each.operation == RUN else np.ones(256, bool) for each in reached], axis=0)
    )


def proven_seams(steps: list[SplitStep], sets: dict[str, Array]) -> Array:
    """For two kinds of characters, whether a text that is cut between them gives the pieces of the whole.

    That holds if, up to some step, no match can span them or look from one to the other, and that step has a match
    over at least one of them. `sets` has the kinds in each class.
    """
    proven, untouched = np.zeros((256, 256), bool), np.ones((256, 256), bool)
    for program, action in steps:
        if action == TO_BYTES:
            break
        always_matched = np.zeros(256, bool)
        for at, (operation, name, least, most) in enumerate(program):
            if operation == RUN:
                for following in _reached(program, at + 1) | ({at} if most > 1 else set()):
                    if program[following].operation != MATCH:
                        untouched &= ~np.outer(sets[name], sets[program[following].operand])
                ends = len(program) - 1 in _reached(program, at + 1, past_checks=False)
                always_matched |= sets[name] & (least <= 1 and ends and at in _reached(program, 0))
        proven |= untouched & (always_matched[:, None] | always_matched)
    return proven
