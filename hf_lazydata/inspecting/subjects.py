"""The kinds of data that can be inspected, behind one interface."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import datasets
import numpy as np

from hf_lazydata.errors import OptionError
from hf_lazydata.hf.views import View
from hf_lazydata.inspecting.decoding import Decoder, decoder_of
from hf_lazydata.inspecting.rows import Passage, passages, traced, untraced
from hf_lazydata.inspecting.summary import Summary, summary_of
from hf_lazydata.inspecting.tracing import Tracer
from hf_lazydata.loading.rows import DatasetRows
from hf_lazydata.packing.layout import IGNORED, Locate, Stretch
from hf_lazydata.packing.recipe import Recipe
from hf_lazydata.packing.whole import LOSS_MASK
from hf_lazydata.stores.histogram import histogram
from hf_lazydata.stores.origins import TOKENIZER, length_histogram
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import Shards
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore

# A document of more tokens is shown only this far.
MOST_TOKENS = 1 << 17


class Subject(Protocol):
    @property
    def report(self) -> Any: ...

    def __len__(self) -> int: ...

    def summary(self) -> Summary: ...

    def passages(self, row: int) -> list[Passage]: ...


class Documents:
    """A store, whose rows are its records."""

    def __init__(self, store: Store, tokenizer: Any) -> None:
        self.store, self._tokenizer = store, tokenizer
        self._shards = store.origin.shards if isinstance(store.origin, Shards) else None

    @property
    def report(self) -> Report:
        return self.store.report

    def __len__(self) -> int:
        return len(self.store)

    def _stored(self) -> Any:
        """The tokenized store behind this one, which may be a slice of it."""
        return self._shards if self._shards and "attached" in self._shards.manifest.facts else None

    def stored_tokenizer(self) -> bytes | None:
        has_one = (stored := self._stored()) and TOKENIZER in stored.manifest.facts["attached"]
        return stored.attached(TOKENIZER) if has_one else None

    @cached_property
    def decoder(self) -> Decoder:
        return decoder_of(self._tokenizer, self.stored_tokenizer())

    @cached_property
    def _tracer(self) -> Tracer | None:
        return Tracer(self._stored(), self.store.contents.records) if self._stored() else None

    def summary(self) -> Summary:
        store, sizes = self.store, self._shards.manifest.shard_bytes if self._shards else []
        if isinstance(store, TokenStore) and self._tracer:
            bins = length_histogram(store.cached.manifest.jobs, store.specials)
            return summary_of(store.report, bins, sizes, self._tracer.sources(), store.specials)
        is_whole = len(store) == store.contents.records.count
        bins = histogram(store.contents.records.lengths() if is_whole else [store.lengths], store.specials)
        return summary_of(store.report, bins, sizes if is_whole else [], (), store.specials)

    def traced(self, ids: list[int], scored: list[bool], stretches: list[Stretch], decoder: Decoder) -> list[Passage]:
        return passages(ids, scored, stretches, decoder, traced(self.store.contents, self._tracer, decoder))

    def passages(self, row: int) -> list[Passage]:
        store, records = self.store, self.store.contents.records
        start = records.position(document := store.rows[row])
        stop = min(records.position(document + 1), start + MOST_TOKENS)
        if store.contents.is_text:
            text = records.read(start, stop).tobytes().decode(errors="replace")
            return [Passage(ids=[], tokens=[text], scored=[True], document=document)]
        ids = records.read(start, stop).tolist()
        scored = store.sibling(LOSS_MASK).read(start, stop) if store.contents.holds_chats else np.ones(len(ids))
        return self.traced(ids, scored.astype(bool).tolist(), [Stretch(0, len(ids), start)], self.decoder)


class Derived:
    """Knows what the rows that a recipe makes of a store consist of."""

    def __init__(self, documents: Documents, recipe: Recipe) -> None:
        self.documents, self._recipe = documents, recipe

    @cached_property
    def locate(self) -> Locate:
        return self._recipe.locator(self.documents.store)


def row_passages(columns: dict[str, Any], decoder: Decoder, derived: Derived | None, row: int) -> list[Passage]:
    ids, labels = columns["input_ids"], columns.get("labels")
    is_aligned = isinstance(labels, list) and len(labels) == len(ids)
    scored = [label != IGNORED for label in labels] if is_aligned else columns.get(LOSS_MASK, [1] * len(ids))  # type: ignore[union-attr]
    if derived:
        return derived.documents.traced(ids, list(map(bool, scored)), derived.locate(row), decoder)
    return passages(ids, list(map(bool, scored)), untraced(len(ids), columns.get("seq_lengths")), decoder, None)


class ViewRows:
    """A dataset as we made it. The figures are those of its whole split."""

    def __init__(
        self, dataset: datasets.Dataset, view: View, row_in_view: Callable[[int], int], tokenizer: Any
    ) -> None:
        self._dataset, self.view, self.row_in_view = dataset.with_format(None), view, row_in_view
        self.documents = Documents(view.store, tokenizer)
        self._derived = Derived(self.documents, view.recipe)

    @cached_property
    def report(self) -> Report:
        return self.view.report

    def __len__(self) -> int:
        return len(self._dataset)

    def summary(self) -> Summary:
        return self.documents.summary()

    def passages(self, row: int) -> list[Passage]:
        return row_passages(self._dataset[row], self.documents.decoder, self._derived, self.row_in_view(row))


class OtherRows:
    """Any other dataset of ids. Nothing is known of what came before its rows."""

    def __init__(self, dataset: datasets.Dataset, tokenizer: Any) -> None:
        self._dataset, self._tokenizer = dataset.with_format(None), tokenizer
        rows = DatasetRows(self._dataset.select_columns("input_ids")) if "input_ids" in dataset.column_names else None
        if rows is None or rows.main is None:
            raise OptionError(f"inspect() needs lists of ids in the column 'input_ids'. There are {dataset.features}.")
        self._histogram = histogram([rows.lengths()])
        self.report = Report.of_rows(len(dataset), int(self._histogram[:, 1].sum()))

    def __len__(self) -> int:
        return len(self._dataset)

    def summary(self) -> Summary:
        return summary_of(self.report, self._histogram, [])

    @cached_property
    def _decoder(self) -> Decoder:
        return decoder_of(self._tokenizer, None)

    def passages(self, row: int) -> list[Passage]:
        return row_passages(self._dataset[row], self._decoder, None, row)
