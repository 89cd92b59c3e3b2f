"""How parallel text is prepared."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from hf_lazydata.errors import OptionError
from hf_lazydata.options import whole_number
from hf_lazydata.sources.options import ReadOptions

SIDES = ("source", "target")
PerSide = int | tuple[int, int]
Vocabulary = dict[str, int] | str | os.PathLike[str]


def column_name(side: str, factor: int) -> str:
    return f"{side}_factor{factor}" if factor else side


@dataclass(frozen=True, kw_only=True)
class VocabularyOptions:
    """Vocabularies of the words between white space. A number may be a pair, for source and target.

    Attributes:
        shared_vocab: One vocabulary for the words of both sides.
        num_words: The most words to keep, special tokens not counted; 0 keeps all.
        word_min_count: Rarer words are unknown.
        pad_vocab_to_multiple_of: Unused entries fill each vocabulary up to a multiple of this.
        source_vocab, target_vocab: A vocabulary to use as it is: a JSON file, or a dict from token to id.
        source_factor_vocabs, target_factor_vocabs: The same for each factor.
        source_factors_use_source_vocab, target_factors_use_target_vocab: For all factors, or a list with one for each.
    """

    shared_vocab: bool = False
    num_words: PerSide = 0
    word_min_count: PerSide = 1
    pad_vocab_to_multiple_of: int = 8
    source_vocab: Vocabulary | None = None
    target_vocab: Vocabulary | None = None
    source_factor_vocabs: Sequence[Vocabulary] = ()
    target_factor_vocabs: Sequence[Vocabulary] = ()
    source_factors_use_source_vocab: bool | Sequence[bool] = False
    target_factors_use_target_vocab: bool | Sequence[bool] = False

    def __post_init__(self) -> None:
        whole_number("pad_vocab_to_multiple_of", self.pad_vocab_to_multiple_of, most=2**20)
        for name, least in (("num_words", 0), ("word_min_count", 1)):
            if len(set(_set_pair(self, name, least))) > 1 and self.shared_vocab:
                raise OptionError(f"A shared vocabulary has one {name}, not one for each side.")

    def refuse_beside_tokenizer(self) -> None:
        default = VocabularyOptions()
        for field in fields(self):
            if getattr(self, field.name) != getattr(default, field.name) and field.name != "shared_vocab":
                raise OptionError(f"{field.name} shapes a word vocabulary, and a tokenizer brings its own. Pass one.")


@dataclass(frozen=True, kw_only=True)
class PairOptions:
    """
    Attributes:
        max_seq_len: A pair with more tokens on either side, special ones not counted, is dropped. May be a pair.
        bucket_width: The step from one bucket's length to the next.
        bucket_scaling: Scale the shorter side's step by the mean ratio of the lengths.
        bucketing: Without it there is one bucket.
        encoding: The encoding of the files.
    """

    max_seq_len: PerSide = 95
    bucket_width: int = 8
    bucket_scaling: bool = False
    bucketing: bool = True
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        _set_pair(self, "max_seq_len", 1, 100_000)
        whole_number("bucket_width", self.bucket_width)
        object.__setattr__(self, "encoding", ReadOptions(encoding=self.encoding).encoding)


def _set_pair(options: Any, name: str, least: int, most: int = 2**31) -> tuple[int, ...]:
    value = getattr(options, name)
    values = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    object.__setattr__(options, name, pair := tuple(whole_number(name, each, least, most) for each in values))
    return pair


def of_side(value: Any, side: str) -> int:
    return int(value[SIDES.index(side)])
