"""The parts of tokenizer.json that the word engine reads."""

import json
from typing import Any

import msgspec

Component = dict[str, Any]


class AddedToken(msgspec.Struct):
    id: int
    content: str
    single_word: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    special: bool


class Merge(msgspec.Struct, array_like=True, gc=False):
    """Not a list or tuple: making 100,000 of those sets off full garbage collections."""

    left: str
    right: str


class Scored(msgspec.Struct, array_like=True, gc=False):
    entry: str
    score: float


class Model(msgspec.Struct):
    type: str
    vocab: dict[str, int] | list[Scored]
    merges: list[Merge] = []
    dropout: float | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    byte_fallback: bool = False
    ignore_merges: bool = False
    fuse_unk: bool = False
    unk_token: str | None = None
    unk_id: int | None = None
    max_input_chars_per_word: int = 0

    @property
    def ids(self) -> dict[str, int]:
        """The vocabulary of any model but Unigram, whose ids are positions in a list."""
        return self.vocab if isinstance(self.vocab, dict) else {}


class Config(msgspec.Struct):
    added_tokens: list[AddedToken]
    normalizer: Component | None
    pre_tokenizer: Component | None
    model: Model

    @classmethod
    def parse(cls, text: str) -> "Config":
        return msgspec.json.decode(text, type=cls)

    @property
    def largest_id(self) -> int:
        largest = max(self.model.ids.values(), default=len(self.model.vocab) - 1)
        return max([largest, *(token.id for token in self.added_tokens)])


def steps(component: Component | None) -> list[Component]:
    """A normalizer or pre-tokenizer as a flat list."""
    if component is None or component["type"] != "Sequence":
        return [component] if component else []
    members = component["normalizers" if "normalizers" in component else "pretokenizers"]
    return [step for member in members for step in steps(member)]


class Unsupported(Exception):
    """Why the word engine cannot be trusted with a tokenizer."""


def without_model(normalizer: Component | None, pre_tokenizer: Component | None) -> Any:
    from tokenizers import Tokenizer

    model = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    return Tokenizer.from_str(json.dumps({"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": model}))
