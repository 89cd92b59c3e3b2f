"""Word vocabularies, in Sockeye's order and JSON format."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_lazydata.errors import InputError, OptionError, shown
from hf_lazydata.parallel.options import SIDES, Vocabulary, VocabularyOptions, column_name, of_side

SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]
PAD, UNK, BOS, EOS = range(4)
Vocab = dict[str, int]


def built(counts: Mapping[str, int], cap: int, min_count: int, multiple: int) -> Vocab:
    """By count, then by code points, both descending."""
    ranked = sorted(((count, word) for word, count in counts.items() if count >= min_count), reverse=True)
    words = [word for _, word in ranked if word not in SPECIALS][: cap or None]
    vocab = {word: id for id, word in enumerate([*SPECIALS, *words])}
    while len(vocab) % multiple:
        filler = f"<pad{len(vocab)}>"
        while filler in counts:  # the corpus may hold that very word
            filler += "_"
        vocab[filler] = len(vocab)
    return vocab


def to_json(vocab: Vocab) -> bytes:
    return json.dumps(dict(sorted(vocab.items(), key=lambda item: item[1])), indent=4, ensure_ascii=False).encode()


def loaded(given: Vocabulary) -> Vocab:
    name = "The vocabulary" if isinstance(given, dict) else shown(given)
    try:
        vocab = given if isinstance(given, dict) else json.loads(Path(given).expanduser().read_bytes())
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{name} cannot be read as JSON ({shown(error)}). Check the file.") from error
    is_whole = isinstance(vocab, dict) and all(type(id) is int for id in vocab.values())
    if not is_whole or sorted(vocab.values()) != [*range(len(vocab))] or [*map(vocab.get, SPECIALS)] != [*range(4)]:
        raise InputError(f"{name} must map tokens to the ids from 0 up, each once, starting with {SPECIALS}.")
    return dict(vocab)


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

    def vocabularies(self, counts: Mapping[str, Counter[str]]) -> dict[str, Vocab]:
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
