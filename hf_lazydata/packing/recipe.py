"""All that decides the rows of a store."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from hf_lazydata.packing.layout import Layout, Rows
from hf_lazydata.packing.selection import Selected, SelectionOptions
from hf_lazydata.stores.store import Store


@dataclass(frozen=True)
class Recipe:
    layout: Layout
    selection: SelectionOptions

    @property
    def kind(self) -> str:
        return type(self.layout).__name__.lower()

    @property
    def is_written(self) -> bool:
        return not (self.layout.is_view and self.selection.is_everything)

    def rows(self, store: Store, counts: Counter[str]) -> Iterator[Rows]:
        for rows in self.layout.rows(Selected(store, self.selection, counts), counts):
            counts.update(rows=len(rows["input_ids"]), kept=len(rows["input_ids"].values))
            yield rows
