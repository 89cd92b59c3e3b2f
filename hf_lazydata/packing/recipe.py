"""All that decides the rows of a store."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hf_lazydata.chunks import Specials
from hf_lazydata.options import pick
from hf_lazydata.packing.layout import Layout, Locate, Rows
from hf_lazydata.packing.options import BlockOptions, ChatOptions, LineOptions, RowOptions
from hf_lazydata.packing.selection import Selected, SelectionOptions
from hf_lazydata.shards.cache import Cache
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore

FUNCTIONS: dict[str, type[RowOptions]] = {"blocks": BlockOptions, "lines": LineOptions, "chats": ChatOptions}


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

    def locator(self, store: Store) -> Locate:
        return self.layout.locator(Selected(store, self.selection, Counter()))

    def rows(self, store: Store, counts: Counter[str]) -> Iterator[Rows]:
        for rows in self.layout.rows(Selected(store, self.selection, counts), counts):
            counts.update(rows=len(rows["input_ids"]), kept=len(rows["input_ids"].values))
            yield rows


@dataclass(frozen=True)
class Request:
    """Rows as the user asked for them, in a form that can be stored: a function, its options, and a store's key."""

    store: str | None
    function: str
    options: dict[str, Any]
    sources: str = ""

    @classmethod
    def of(cls, store: CachedStore | None, rows: RowOptions, selection: SelectionOptions) -> "Request":
        function = next(name for name, kind in FUNCTIONS.items() if type(rows) is kind)
        given = {name: value for name, value in (vars(rows) | vars(selection)).items() if value is not None}
        options = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
        return cls(store.path.name, function, options, store.sources) if store else cls(None, function, options)

    def tokens(self, cache: Cache) -> TokenStore:
        cached = CachedStore.open(cache.store(Path(self.store or "").name))
        cached.sources = name if (cached.path / (name := Path(self.sources).name)).is_file() else cached.sources
        return TokenStore(cached)

    def recipe(self, specials: Specials) -> Recipe:
        layout = pick(FUNCTIONS[self.function], self.options).layout(specials)
        return Recipe(layout, pick(SelectionOptions, self.options))
