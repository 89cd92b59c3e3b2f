"""Word vocabularies, in Sockeye's order and JSON format."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.machine import cores
from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import InputError, OptionError, shown
from hf_lazydata.parallel.options import SIDES, GivenVocab, VocabularyOptions, column_name, of_side

SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]
PAD, UNK, BOS, EOS = range(4)
Vocab = dict[str, int]


class WordCounts(NamedTuple):
    words: pa.Array
    counts: Array

    def with_words(self, words: pa.Array, counts: Array | None = None) -> tuple["WordCounts", Array]:
        """Also gives the place of each of `words`. Those that were there keep theirs."""
        if not len(words):
            return self, np.empty(0, np.int32)
        encoded = pa.chunked_array([self.words, words]).dictionary_encode().chunks[-1]
        places = encoded.indices.to_numpy()
        sums = np.bincount(places, counts, len(encoded.dictionary)).astype(np.int64, copy=False)
        sums[: len(self.counts)] += self.counts
        return WordCounts(encoded.dictionary, sums), places


class Numbered(NamedTuple):
    vocab: Vocab
    ids: Array  # of the words that were seen

    @classmethod
    def of(cls, vocab: Vocab, words: pa.Array) -> "Numbered":
        return cls(vocab, pc.index_in(words, pa.array(list(vocab), words.type)).fill_null(UNK).to_numpy())


def built(seen: WordCounts, cap: int, min_count: int, multiple: int) -> Numbered:
    """By count, then by code points, both descending. UTF-8 sorts as code points do."""
    ids = pc.index_in(seen.words, pa.array([*SPECIALS, ""], seen.words.type)).fill_null(-1).to_numpy().copy()
    is_word = (ids < 0) & (seen.counts >= min_count)
    table = pa.table({"word": seen.words, "count": seen.counts})
    order = pc.sort_indices(table, [("count", "descending"), ("word", "descending")]).to_numpy()
    order = order[is_word[order]][: cap or None]
    ids[(ids < 0) | (ids == len(SPECIALS))] = UNK
    ids[order] = np.arange(len(order)) + len(SPECIALS)
    vocab = dict(zip([*SPECIALS, *seen.words.take(order).to_pylist()], count(), strict=False))
    taken = set(seen.words.filter(pc.starts_with(seen.words, "<pad")).to_pylist())
    while len(vocab) % multiple:
        filler = f"<pad{len(vocab)}>"
        while filler in taken:  # the corpus may hold that very word
            filler += "_"
        vocab[filler] = len(vocab)
    return Numbered(vocab, ids)


def in_order(vocab: Vocab) -> Vocab:
    return dict(sorted(vocab.items(), key=itemgetter(1)))


def to_json(vocab: Vocab) -> bytes:
    return msgspec.json.format(msgspec.json.encode(vocab), indent=4)


def loaded(given: GivenVocab) -> Vocab:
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
        self._options, self.columns = options, columns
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

    def _built(self, seen: WordCounts, column: str) -> Numbered:
        options, side = self._options, column.partition("_")[0]
        limits = of_side(options.num_words, side), of_side(options.word_min_count, side)
        return built(seen, *limits, options.pad_vocab_to_multiple_of)

    def vocabularies(self, counts: Mapping[str, WordCounts]) -> dict[str, Numbered]:
        done = {column: Numbered.of(vocab, counts[column].words) for column, vocab in self.given.items()}
        if self._options.shared_vocab and "source" not in done:
            both, places = counts["source"].with_words(*counts["target"])
            vocab, ids = done["source"] = self._built(both, "source")
            done["target"] = Numbered(vocab, ids[places])
        own = [column for column in self.columns if column not in done and column not in self._same_as]
        with ThreadPoolExecutor(cores()) as pool:
            done |= zip(own, pool.map(self._built, map(counts.__getitem__, own), own), strict=True)
        done |= {column: Numbered.of(done[side].vocab, counts[column].words) for column, side in self._same_as.items()}
        return {column: done[column] for column in self.columns}
