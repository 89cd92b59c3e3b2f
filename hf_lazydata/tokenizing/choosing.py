"""Which documents are used: no more than a budget, none twice, and none that quotes an evaluation text."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Ragged
from hf_lazydata.errors import InputError, OptionError, TooLittleError, log
from hf_lazydata.io.service import StorageOptions
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.options import Options, whole_numbers
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.files import find_files
from hf_lazydata.sources.formats import named_format
from hf_lazydata.sources.iterables import told_apart
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FilePiece, Source, Span
from hf_lazydata.sources.scan import Tally
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.selection import Rule, Selection
from hf_lazydata.tokenizing.text import Tokenize

LEAST_NGRAM, MOST_NGRAM = 8, 1000


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Options):
    """
    Attributes:
        max_tokens: Stop reading once there are so many, special ones included and dropped documents not.
        shuffle_seed: With `max_tokens`, take them from all over the input, not from its start.
        dedupe: Keep only the first of the documents that have the same ids.
        exclude: Evaluation texts: a list of them, a `Dataset`, of which every string counts, or files, which are read
            by line or by their column "text". A document that shares an n-gram with one is dropped.
        exclude_ngram: How many tokens that n-gram has. A shorter text counts whole, down to 8 tokens.
    """

    max_tokens: int | None = None
    shuffle_seed: int | None = None
    dedupe: bool = False
    exclude: Iterable[Any] | str | os.PathLike[str] | None = None
    exclude_ngram: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.max_tokens, float) and self.max_tokens.is_integer():  # such as 1e9
            object.__setattr__(self, "max_tokens", int(self.max_tokens))
        whole_numbers(self, *["max_tokens"] * (self.max_tokens is not None))
        whole_numbers(self, *["shuffle_seed"] * (self.shuffle_seed is not None), least=0)
        whole_numbers(self, "exclude_ngram", least=LEAST_NGRAM, most=MOST_NGRAM)
        if self.exclude is None and self.exclude_ngram != SampleOptions.exclude_ngram:
            raise OptionError("exclude_ngram= goes with exclude=. Name the texts, or leave it out.")

    @property
    def chooses(self) -> bool:
        return self.max_tokens is not None or self.dedupe or self.exclude is not None


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Iterable) and not isinstance(value, bytes):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _strings_in(each)


def _names_files(value: Any) -> bool:
    """Of an item of a list or a dict, which may be a split's files, a column or a row."""
    paths = value if isinstance(value, list | tuple) else [value]
    if not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        return False
    return told_apart(paths)[1] and all(
        isinstance(each, os.PathLike) or named_format(each) or os.path.isfile(each) for each in paths
    )


def _texts(exclude: Any, storage: StorageOptions) -> list[str]:
    has_parts = isinstance(exclude, list | tuple) and not all(isinstance(each, str) for each in exclude)
    if has_parts or isinstance(exclude, Mapping):
        parts = [part for part in (exclude if has_parts else exclude.values()) if part is not None]
        are_sources = [(part, hasattr(part, "iterrows") or _names_files(part)) for part in parts]
        return [
            text for part, is_one in are_sources for text in (_texts(part, storage) if is_one else _strings_in(part))
        ]
    exclude, are_paths = told_apart(exclude)
    if not are_paths:
        return list(_strings_in(exclude))
    wanted = Wanted(("text",), remedy="Load the file as a Dataset, and pass that as exclude=")
    piece = FilePiece(Span.unhashed(find_files(exclude, storage=storage)), ReadOptions(sample_by="line"), wanted)
    try:
        batches = [pa.array(batch.texts, pa.large_string()) for batch in piece.read(Tally())]
    except InputError as error:  # no option reaches these files
        raise InputError(re.sub(r",? or pass on_bad_records=[^.]*", "", f"In exclude=, {error}")) from None
    return [text for texts in batches for text in texts.to_pylist() if text]


def _rule(task: Tokenize, options: SampleOptions, storage: StorageOptions) -> Rule:
    texts = None if options.exclude is None else sorted({text.strip() for text in _texts(options.exclude, storage)})

    def excluded() -> Ragged:
        # Inside a document, a text's first word may follow a space.
        ids, _ = task.encoder.engine.encode(
            pa.array([lead + t for t in texts or () for lead in ("", " ")], pa.large_string())
        )
        if not (ids.lengths >= LEAST_NGRAM).any():
            raise OptionError(f"exclude= has no text of at least {LEAST_NGRAM} tokens. Pass the evaluation texts.")
        # Its outer tokens may also merge with a quote or a bracket, which only a long text can spare.
        ids = Ragged.concatenate([ids, ids.take(np.flatnonzero(ids.lengths < ngram + 2)).clip(1, -1)])
        return ids.take(np.flatnonzero(ids.lengths >= LEAST_NGRAM))

    budget, ngram = options.max_tokens, options.exclude_ngram
    settings = {"max_tokens": budget, "dedupe": options.dedupe, "exclude": texts and f"{len(texts):,} texts"}
    settings = {name: value for name, value in settings.items() if value}
    key = key_of(budget, options.dedupe, texts, ngram)
    return Rule(key, budget, options.dedupe, None if texts is None else cache(excluded), ngram, settings)


def chosen(task: Tokenize, source: Source, options: SampleOptions, build: BuildOptions) -> Documents:
    """Tokenize as much of a source as is needed."""
    if options.shuffle_seed is not None and options.max_tokens is None:
        raise OptionError(
            "Here shuffle_seed= says how max_tokens= samples. To shuffle, pass it to blocks() or lines()."
        )
    rule, budget = _rule(task, options, build.storage_options), options.max_tokens
    with closing(task):
        if not options.chooses:
            return task.store_of(source, build)
        if budget is None:
            documents = Selection.of(task.store_of(source, build), rule, build.cache, build.force)
        else:
            # What is dropped is not known beforehand, and choosing once more costs more than reading a little more.
            goal, margin = budget, 1.02 if rule.dedupe or rule.excluded else 1
            with task.gradually(source, build, options.shuffle_seed) as (waves, store):
                while True:
                    has_more = waves.until(goal * margin)
                    documents = Selection.of(store(), rule, build.cache, build.force)
                    if documents.num_tokens >= budget or not has_more:
                        break
                    goal = math.ceil(waves.tokens * min(budget / max(documents.num_tokens, 1), 4))
    if not len(documents):
        raise TooLittleError(f"Every document of {documents.store.input_name} quotes a text of exclude=. Check those.")
    if budget and documents.num_tokens < budget:
        log.warning(f"{documents.store.input_name}: the input ends at {documents.num_tokens:,} of {budget:,} tokens.")
    return documents
