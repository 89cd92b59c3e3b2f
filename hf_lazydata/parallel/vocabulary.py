"""Word vocabularies, in Sockeye's order and JSON format."""

import json
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.errors import InputError, OptionError, shown
from hf_lazydata.parallel.options import SIDES, Vocabulary, VocabularyOptions, column_name, of_side
from hf_lazydata.ragged import Array

SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]
PAD, UNK, BOS, EOS = range(4)
Vocab = dict[str, int]


class Counts(NamedTuple):
    words: pa.Array
    counts: Array

    def __add__(self, other: "Counts") -> "Counts":  # type: ignore[override]
        both = pa.concat_arrays([self.words, other.words]).dictionary_encode()
        sums = np.bincount(both.indices.to_numpy(), np.concatenate([self.counts, other.counts]))
        return Counts(both.dictionary, sums.astype(np.int64))


def built(seen: Counts, cap: int, min_count: int, multiple: int) -> Vocab:
    """By count, then by code points, both descending. UTF-8 sorts as code points do."""
    is_word = pc.invert(pc.is_in(seen.words, pa.array(["", *SPECIALS], seen.words.type)))
    table = pa.table({"word": seen.words, "count": seen.counts}).filter(pc.and_(is_word, seen.counts >= min_count))
    words = table.sort_by([("count", "descending"), ("word", "descending")])["word"][: cap or None].to_pylist()
    vocab = dict(zip([*SPECIALS, *words], range(len(SPECIALS) + len(words)), strict=True))
    taken = set(seen.words.filter(pc.starts_with(seen.words, "<pad")).to_pylist())
    while len(vocab) % multiple:
        filler = f"<pad{len(vocab)}>"
        while filler in taken:  # the corpus may hold that very word
            filler += "_"
        vocab[filler] = len(vocab)
    return vocab


def in_order(vocab: Vocab) -> Vocab:
    return dict(sorted(vocab.items(), key=itemgetter(1)))


def to_json(vocab: Vocab) -> bytes:
    return msgspec.json.format(msgspec.json.encode(vocab), indent=4)


def loaded(given: Vocabulary) -> Vocab:
    name = "The vocabulary" if isinstance(given, dict) else shown(given)
    try:
        vocab = given if isinstance(given, dict) else json.loads(Path(given).expanduser().read_bytes())
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{name} cannot be read as JSON ({shown(error)}). Check the file.") from error
    is_whole = isinstance(vocab, dict) and all(type(id) is int for id in vocab.values())
    if not is_whole or sorted(vocab.values()) != [*range(len(vocab))] or [*map(vocab.get, SPECIALS)] != [*range(4)]:
        raise InputError(f"{name} must map tokens to the ids from 0 up, each once, starting with {SPECIALS}.")
    return in_order(vocab)


def _per_factor(value: Any, name: str, count: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * (count if isinstance(value, bool) else 1)
    if values and len(values) != count:
        raise OptionError(f"{name} has {len(values)} entries, but there are {count} factor files. Give one for each.")
    return values or [None] * count


class VocabularyPlan:
    """Which columns have a given vocabulary, and which take another column's. Checked before any reading."""

    def __init__(self, options: VocabularyOptions, columns: list[str]) -> None:
        self._options, self._columns = options, columns
        self.given: dict[str, Vocab] = {}
        self._same_as: dict[str, str] = {}
        for side in SIDES:
            count = sum(column.startswith(side) for column in columns) - 1
            names = f"{side}_factor_vocabs", f"{side}_factors_use_{side}_vocab"
            vocabs, reuses = (_per_factor(getattr(options, name), name, count) for name in names)
            for factor, vocab in enumerate([getattr(options, f"{side}_vocab"), *vocabs]):
                if vocab is not None:
                    self.given[column_name(side, factor)] = loaded(vocab)
                elif factor and reuses[factor - 1]:
                    self._same_as[column_name(side, factor)] = side
        if options.shared_vocab and (given := [self.given[side] for side in SIDES if side in self.given]):
            if given[0] != given[-1]:
                raise OptionError("With shared_vocab, source_vocab and target_vocab must be the same. Pass just one.")
            self.given |= dict.fromkeys(SIDES, given[0])

    def vocabularies(self, counts: Mapping[str, Counts]) -> dict[str, Vocab]:
        options, vocabs = self._options, dict(self.given)
        for column in self._columns:  # each side's words come before its factors
            side = column.partition("_")[0]
            is_shared = options.shared_vocab and column == side
            if origin := "source" if is_shared and side == "target" else self._same_as.get(column):
                vocabs[column] = vocabs[origin]
            elif column not in vocabs:
                seen = counts["source"] + counts["target"] if is_shared else counts[column]
                limits = of_side(options.num_words, side), of_side(options.word_min_count, side)
                vocabs[column] = built(seen, *limits, options.pad_vocab_to_multiple_of)
        return {column: vocabs[column] for column in self._columns}
