"""How parallel text is prepared."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hf_lazydata.base.keys import Key, named
from hf_lazydata.engines.tokenizer import TokenizerLike, load_tokenizer
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.io.files import PathLike
from hf_lazydata.jobs.options import AccessOptions, ShardOptions, WriteOptions
from hf_lazydata.loading.batches import LoaderOptions
from hf_lazydata.options import Options, names, whole_number, whole_numbers
from hf_lazydata.sources.files import find_files
from hf_lazydata.sources.options import EncodingOptions

SIDES = ("source", "target")
FactorFiles = PathLike | Sequence[PathLike]
PerSide = int | tuple[int, int]
GivenVocab = dict[str, int] | str | os.PathLike[str]


def column_name(side: str, factor: int) -> str:
    return f"{side}_factor{factor}" if factor else side


@dataclass(frozen=True, kw_only=True)
class VocabularyOptions(Options):
    """Vocabularies of the words between white space. A number may be a pair, for source and target.

    Attributes:
        shared_vocab: One vocabulary for the words of both sides.
        num_words: The most words to keep, special tokens not counted; 0 keeps all.
        word_min_count: Rarer words are unknown.
        pad_vocab_to_multiple_of: Unused entries fill each vocabulary up to a multiple of this.
        source_vocab, target_vocab: A vocabulary to use as it is: a JSON file, or a dict from token to id.
        source_factor_vocabs, target_factor_vocabs: A vocabulary to use as it is, for each factor.
        source_factors_use_source_vocab, target_factors_use_target_vocab: Number the factors by the vocabulary of their
            side's words. A list says so for each factor.
    """

    shared_vocab: bool = False
    num_words: PerSide = 0
    word_min_count: PerSide = 1
    pad_vocab_to_multiple_of: int = 8
    source_vocab: GivenVocab | None = None
    target_vocab: GivenVocab | None = None
    source_factor_vocabs: Sequence[GivenVocab] = ()
    target_factor_vocabs: Sequence[GivenVocab] = ()
    source_factors_use_source_vocab: bool | Sequence[bool] = False
    target_factors_use_target_vocab: bool | Sequence[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("pad_vocab_to_multiple_of", self.pad_vocab_to_multiple_of, most=2**20)
        for name, least in (("num_words", 0), ("word_min_count", 1)):
            if len(set(_set_pair(self, name, least))) > 1 and self.shared_vocab:
                raise OptionError(f"A shared vocabulary has one {name}, not one for each side.")

    @property
    def vocabulary_key(self) -> Key:
        """Given vocabularies count by their contents, which the caller adds."""
        return {
            "shared_vocab": self.shared_vocab,
            "num_words": self.num_words,
            "word_min_count": self.word_min_count,
            "pad_vocab_to_multiple_of": self.pad_vocab_to_multiple_of,
            "source_vocab": None,
            "target_vocab": None,
            "source_factors_use_source_vocab": self.source_factors_use_source_vocab,
            "target_factors_use_target_vocab": self.target_factors_use_target_vocab,
        }

    def refuse_beside_tokenizer(self) -> None:
        default = VocabularyOptions()
        for name in names(VocabularyOptions):
            if getattr(self, name) != getattr(default, name) and name != "shared_vocab":
                raise OptionError(f"{name} shapes a word vocabulary, and a tokenizer brings its own. Pass one.")


@dataclass(frozen=True, kw_only=True)
class PairOptions(EncodingOptions):
    """
    Attributes:
        max_seq_len: A pair with more tokens on either side, special ones not counted, is dropped. Two numbers set it
            for each side.
        bucket_width: The step from one bucket's length to the next.
        bucket_scaling: Scale the shorter side's step by the mean ratio of the lengths.
        bucketing: Sort pairs into buckets by length. Without it, all are padded to `max_seq_len`.
    """

    max_seq_len: PerSide = 95
    bucket_width: int = 8
    bucket_scaling: bool = False
    bucketing: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _set_pair(self, "max_seq_len", 1, 100_000)
        whole_numbers(self, "bucket_width")

    @property
    def key(self) -> Key:
        return named(
            max_seq_len=self.max_seq_len,
            bucket_width=self.bucket_width,
            bucket_scaling=self.bucket_scaling,
            bucketing=self.bucketing,
            encoding=self.encoding,
        )


@dataclass(frozen=True, kw_only=True)
class PairFileOptions(AccessOptions):
    """
    Attributes:
        source, target: Files of one sentence a line.
        source_factors, target_factors: Files with one token for each word of their side.
        tokenizer: A Hub name, a folder or an object, in place of vocabularies of words.
    """

    source: PathLike
    target: PathLike
    source_factors: FactorFiles = ()
    target_factors: FactorFiles = ()
    tokenizer: "TokenizerLike | None" = None

    def files(self) -> dict[str, str]:
        """The file of each column."""
        files = {}
        for side in SIDES:
            factors = getattr(self, f"{side}_factors")
            factors = [factors] if isinstance(factors, str | os.PathLike) else factors
            for index, pattern in enumerate([getattr(self, side), *factors]):
                name = column_name(side, index)
                if len(found := find_files(pattern, storage=self.storage_options)) > 1:
                    raise OptionError(f"{name} must be one file, but {shown(pattern)} is {len(found)}.")
                files[name] = found[0]
        return files

    def loaded_tokenizer(self) -> Any:
        return None if self.tokenizer is None else load_tokenizer(self.tokenizer)


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(ShardOptions, WriteOptions, VocabularyOptions, PairOptions, PairFileOptions):
    """All that `prepare_parallel` takes."""


@dataclass(frozen=True, kw_only=True)
class SizeOptions(Options):
    """
    Attributes:
        batch_size, batch_type: The size counts pairs ("sentence"), target words on average ("word"), or at most the
            padded tokens of either side ("max-word").
        multiple_of: For words, the pairs in a batch are a multiple of this.
        num_devices: And of this too. With "word", the last bucket's batch is then also made the largest.
    """

    batch_size: int = field(kw_only=False)
    batch_type: Literal["sentence", "word", "max-word"] = field(default="word", kw_only=False)
    multiple_of: int = 1
    num_devices: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_numbers(self, "batch_size", "multiple_of", *["num_devices"] * (self.num_devices is not None))


@dataclass(frozen=True, kw_only=True)
class PairLoaderOptions(LoaderOptions, SizeOptions):
    prefetch: int = 64  # these batches are small


@dataclass(frozen=True, kw_only=True)
class ValidationOptions(PairFileOptions, PairLoaderOptions):
    shuffle: bool = False


def _set_pair(options: Any, name: str, least: int, most: int = 2**31) -> tuple[int, ...]:
    value = getattr(options, name)
    values = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    object.__setattr__(options, name, pair := tuple(whole_number(name, each, least, most) for each in values))
    return pair


def of_side(value: Any, side: str) -> int:
    return int(value[SIDES.index(side)])
