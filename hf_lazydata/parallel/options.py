"""How parallel text is prepared."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

import datasets

from hf_lazydata.base.keys import Key, named
from hf_lazydata.engines.tokenizer import TokenizerLike, load_tokenizer
from hf_lazydata.errors import OptionError
from hf_lazydata.io.files import PathLike
from hf_lazydata.jobs.options import AccessOptions, ShardOptions, WriteOptions
from hf_lazydata.loading.batches import LoaderOptions
from hf_lazydata.options import Options, names, whole_number, whole_numbers
from hf_lazydata.sources.files import FileList, find_files
from hf_lazydata.sources.named import NamedOptions
from hf_lazydata.sources.options import RecordOptions

SIDES = ("source", "target")
Paths = PathLike | Sequence[PathLike]
PerSide = int | tuple[int, int]
GivenVocab = dict[str, int] | str | os.PathLike[str]


def _own_parts(paths: FileList) -> list[tuple[str, ...]]:
    """Of each path, the words between those that all start and end with, such as their folder and language."""
    words = [tuple(re.split(r"[/._-]", path)) for path in paths]
    for _ in ("end", "start"):
        shared = len(list(takewhile(lambda found: len(set(found)) == 1, zip(*map(reversed, words), strict=False))))
        words = [each[::-1][shared:] for each in words]
    return words


def _in_the_order_of(sources: FileList, files: FileList) -> FileList:
    """Paired by name where they can be. Sorting puts `news.de` first, but `news.en` after `news.dev.en`."""
    by_name, names = dict(zip(_own_parts(files), files, strict=True)), _own_parts(sources)
    is_paired = len(by_name) == len(files) and set(by_name) == set(names)
    return FileList(map(by_name.__getitem__, names), files.passed_over) if is_paired else files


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
class PairOptions(RecordOptions):
    """
    Attributes:
        source_column, target_column: In `data_files`, the column of each side. Dots lead into nested records, as in
            "translation.en". Numbers, from 0, are the columns of a table that has no header.
        source_prefix: Put before each source, such as "translate English to German: " for T5.
        max_seq_len: The most tokens on either side, special ones not counted. Two numbers set it for each side.
        overflow: Whether a longer pair is left out ("drop") or cut short ("truncate").
        for_training: False for test data, of which only empty records and blank last lines are left out.
        bucket_width: The step from one bucket's length to the next.
        bucket_scaling: Scale the shorter side's step by the mean ratio of the lengths.
        bucketing: Sort pairs into buckets by length. Without it, all are padded to `max_seq_len`.
    """

    source_column: str | int | None = None
    target_column: str | int | None = None
    source_prefix: str = ""
    max_seq_len: PerSide = 95
    overflow: Literal["drop", "truncate"] = "drop"
    for_training: bool = True
    bucket_width: int = 8
    bucket_scaling: bool = False
    bucketing: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _set_pair(self, "max_seq_len", 1, 100_000)
        whole_numbers(self, "bucket_width")
        if type(self.source_column) is not type(self.target_column):
            raise OptionError("Pass both source_column and target_column: two names, or two numbers.")

    @property
    def key(self) -> Key:
        later = (
            "source_column",
            "target_column",
            "source_prefix",
            "overflow",
            "for_training",
            "on_bad_records",
            "input_format",
            "field",
            "quoting",
        )
        return named(
            max_seq_len=self.max_seq_len,
            bucket_width=self.bucket_width,
            bucket_scaling=self.bucket_scaling,
            bucketing=self.bucketing,
            encoding=self.encoding,
            **({"filters": self.filter.key} if self.filter else {}),
            **{name: value for name in later if (value := getattr(self, name)) != getattr(PairOptions, name)},
        )


@dataclass(frozen=True, kw_only=True)
class PairFileOptions(AccessOptions, NamedOptions):
    """
    Attributes:
        source, target: Files of one sentence a line. Several are paired in order.
        data_files: In their place, files of records that hold both sides.
        source_factors, target_factors: Files with one token for each word of their side. A pattern or a list stands
            for the files of one factor.
        tokenizer: A Hub name, a folder or an object, in place of vocabularies of words.
    """

    source: Paths = ()
    target: Paths = ()
    data_files: Paths = ()
    source_factors: Paths = ()
    target_factors: Paths = ()
    tokenizer: "TokenizerLike | None" = None

    def files(self) -> dict[str, FileList]:
        """The files of each column."""
        has_records = self.data_files or self.dataset
        if has_records and not (self.source or self.target or self.source_factors or self.target_factors):
            found = self.one_split(self.storage_options, self.data_files or None) if self.dataset else self.data_files
            if isinstance(found, datasets.Dataset):
                raise OptionError(
                    "Pairs are read from files, and this dataset is made by code. Save it with to_parquet."
                )
            return dict.fromkeys(SIDES, find_files(found, storage=self.storage_options))
        if has_records or not (self.source and self.target):
            raise OptionError("Pass source= and target=, or else data_files= with source_column= and target_column=.")
        files = {}
        for side in SIDES:
            factors = getattr(self, f"{side}_factors")
            factors = [factors] if isinstance(factors, str | os.PathLike) else factors
            for index, patterns in enumerate([getattr(self, side), *factors]):
                files[name := column_name(side, index)] = find_files(patterns, storage=self.storage_options)
                if len(files[name]) != len(files["source"]):
                    counts = f"source has {len(files['source'])} files, and {name} {len(files[name])}"
                    raise OptionError(f"{counts}. They are paired in order, so pass equally many.")
                if isinstance(patterns, str | os.PathLike):
                    files[name] = _in_the_order_of(files["source"], files[name])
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
    """
    Attributes:
        decoder_start_token_id: The first id of the decoder's input. By default it is the one that the tokenizer's
            model starts with.
    """

    decoder_start_token_id: int | None = None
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
