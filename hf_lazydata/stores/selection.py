"""The documents that `max_tokens`, `dedupe` and `exclude` leave. The cache holds them as runs of their numbers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hf_lazydata.base.ragged import Array, Ragged, as_batch, offsets_of
from hf_lazydata.errors import NotFoundError, shown
from hf_lazydata.io.progress import Advance
from hf_lazydata.io.service import is_url
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.manifest import Facts
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.marking import quoting, repeated
from hf_lazydata.stores.report import OVER_BUDGET, Report
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.stores.tokens import TokenStore

SELECTION = "selection"
EDGES_IN_A_ROW = 1 << 20


class Rule(NamedTuple):
    """`excluded` gives the ids of the texts that `key` stands for."""

    key: str
    max_tokens: int | None
    dedupe: bool
    excluded: Callable[[], Ragged] | None
    ngram: int
    settings: dict[str, Any]  # for people


class SelectionFacts(Facts, kw_only=True):
    store: str  # its name in the same cache, or its URL
    sources: str
    settings: dict[str, Any]


class Counts(msgspec.Struct):
    documents: dict[str, int]
    tokens: dict[str, int]


class _Select(Task[TokenStore]):
    kind, max_shard_bytes = SELECTION, 500_000_000

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    def __call__(self, work: TokenStore, writer: ShardWriter, advance: Advance) -> Counts:
        rule, marks = self._rule, {}
        if rule.dedupe:
            marks["duplicate"] = repeated(work)
        if rule.excluded:
            marks["excluded"] = quoting(work, rule.excluded(), rule.ngram)
        documents, tokens, kept, done, total = Counter[str](), Counter[str](), np.ones(len(work) + 2, bool), 0, 0
        for lengths in work.column().lengths():
            rows = slice(done, done := done + len(lengths))
            left, reasons = kept[1:][rows], {reason: each[rows] for reason, each in marks.items()}
            for reason in (*reasons, OVER_BUDGET):
                before = total + offsets_of(lengths * left)[:-1]
                unwanted = left & reasons.get(reason, before >= (rule.max_tokens or np.inf))
                documents[reason] += int(unwanted.sum())
                tokens[reason] += int(lengths[unwanted].sum())
                left &= ~unwanted
            total += int(lengths[left].sum())
        kept[[0, -1]] = False
        edges = np.flatnonzero(kept[1:] != kept[:-1])
        for start in range(0, len(edges), EDGES_IN_A_ROW):
            writer.write(as_batch({"edges": Ragged.single(edges[start : start + EDGES_IN_A_ROW])}))
        return Counts(dict(+documents), dict(+tokens))

    def describe(self, jobs: Sequence[Job[TokenStore]], receipts: object) -> tuple[SelectionFacts, dict[str, bytes]]:
        store = jobs[0].work
        name = store.name if store.is_cached else shown(store.path)
        return SelectionFacts(
            input=store.input_name, store=name, sources=store.sources, settings=self._rule.settings
        ), {}


class Selection(Documents):
    """
    Attributes:
        home: The store that holds the runs.
        path: Its folder, which `open_store` takes.
    """

    def __init__(self, store: TokenStore, home: ShardStore) -> None:
        self._store, self._tokens, self.home, self.dropped, self.path = store, store, home, {}, home.path

    def __reduce__(self) -> tuple[Any, ...]:
        return Selection, (self._tokens, self.home)

    @classmethod
    def of(cls, store: TokenStore, rule: Rule, cache: Cache, force: bool) -> "Selection":
        key = (task := _Select(rule)).key_for(SELECTION, store.name, store.contents_key, rule.key)
        return cls(store, ShardStore.build(task, [Job(key, store, SELECTION)], cache, Execution(force)))

    @cached_property
    def runs(self) -> Array:
        edges = (batch["edges"].flatten().to_numpy() for batch in self.home.batches())
        return np.asarray(np.concatenate([np.empty(0, np.int64), *edges])).reshape(-1, 2)

    @cached_property
    def indices(self) -> range | Array:  # type: ignore[override]
        if len(self.runs) < 2:
            return range(*self.runs.ravel().tolist() or [0])
        steps = np.ones(len(self), np.int64)
        starts, stops = self.runs.T
        steps[offsets_of(stops - starts)[:-1]] = starts - np.append(0, stops[:-1] - 1)
        return np.asarray(np.cumsum(steps, out=steps))

    def __len__(self) -> int:
        return self.report.documents_kept

    @property
    def indices_key(self) -> str:
        return str(self.indices) if len(self.runs) < 2 else self.home.manifest.fingerprint

    @cached_property
    def num_tokens(self) -> int:
        return self.report.tokens_kept

    @cached_property
    def report(self) -> Report:
        report, counts = self._tokens.report, self.home.manifest.jobs[0].facts_as(Counts)
        return replace(
            report,
            documents_kept=report.documents_kept - sum(counts.documents.values()),
            documents_dropped=report.documents_dropped | counts.documents,
            tokens_kept=report.tokens_kept - sum(counts.tokens.values()),
            tokens_dropped=counts.tokens,
        )

    @property
    def settings(self) -> dict[str, object]:
        return self._tokens.settings | self.home.manifest.facts_as(SelectionFacts).settings

    def stored_as(self) -> tuple[str | None, str]:
        return (self.home.name, self._tokens.sources) if self._tokens.is_cached else (None, "")

    def on_this_machine(self, cache: Cache | None, force: bool) -> "Selection":
        store = self._tokens.on_this_machine(cache, force)
        return self if store is self._tokens else Selection(store, self.home)


def reopened(cache: Cache, name: str, sources: str = "") -> TokenStore | Selection:
    """From what `stored_as` gave, which may have come back from anyone's file."""
    if (home := ShardStore.open(cache, Path(name).name)).manifest.kind != SELECTION:
        return TokenStore.reopened(cache, name, sources)
    if is_url((facts := home.manifest.facts_as(SelectionFacts)).store):
        raise NotFoundError(f"{shown(home.path)} chooses among the documents of {shown(facts.store)}. Open that.")
    return Selection(TokenStore.reopened(cache, facts.store, sources or facts.sources), home)
