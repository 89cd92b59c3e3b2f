"""The parts of tokenizer.json that decide which engine may run, and what a fast engine has to offer."""

from typing import Any, Protocol

import msgspec
import pyarrow as pa

from hf_lazydata.base.ragged import Array, Ragged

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


class Model(msgspec.Struct):
    type: str
    vocab: dict[str, int] | list[msgspec.Raw]
    merges: list[Merge] = []
    dropout: float | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    byte_fallback: bool = False
    ignore_merges: bool = False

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
    """Why a fast engine cannot be trusted with a tokenizer."""


class FastEngine(Protocol):
    """Making one raises `Unsupported` for a tokenizer that it might get wrong."""

    name: str

    def encode(self, texts: pa.Array) -> tuple[Ragged, Array]:
        """The ids of valid UTF-8 texts, without special tokens, and the rows that the reference must do again.

        Called from several threads at once.
        """
