"""The parts of tokenizer.json that decide which engine may run, and what a fast engine has to offer."""

from typing import Any, Protocol

import msgspec
import pyarrow as pa

from hf_lazydata.ragged import Array, Ragged

Step = dict[str, Any]


class AddedToken(msgspec.Struct):
    id: int
    content: str
    single_word: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    special: bool


class Config(msgspec.Struct):
    added_tokens: list[AddedToken]
    normalizer: Step | None
    pre_tokenizer: Step | None
    model: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Config":
        return msgspec.json.decode(text, type=cls)

    @property
    def largest_id(self) -> int:
        vocab = self.model["vocab"]
        largest = max(vocab.values(), default=0) if isinstance(vocab, dict) else len(vocab) - 1
        return int(max([largest, *(token.id for token in self.added_tokens)]))


def steps(component: Step | None) -> list[Step]:
    """A normalizer or pre-tokenizer as a flat list."""
    if component is None or component["type"] != "Sequence":
        return [component] if component else []
    return [step for inner in component.get("normalizers", component.get("pretokenizers", [])) for step in steps(inner)]


class Unsupported(Exception):
    """Why a fast engine cannot be trusted with a tokenizer."""


class FastEngine(Protocol):
    """Making one raises `Unsupported` for a tokenizer that it might get wrong."""

    name: str

    def encode(self, texts: pa.Array) -> tuple[Ragged, Array]:
        """The ids of valid UTF-8 texts, without special tokens, and the rows that the reference must do again.

        Called from several threads at once.
        """
