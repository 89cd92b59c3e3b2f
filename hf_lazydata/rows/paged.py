"""The rows of a store's stream at random. A store larger than its shard cache is read a few shards at a time."""

import threading
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.order import Order, Permutation, WindowedOrder
from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import LazyDataError, OptionError
from hf_lazydata.rows.layout import Layout
from hf_lazydata.rows.rows import Columns, Rows
from hf_lazydata.stores.paged import PagedColumn


class PagedRows(Rows):
    def __init__(self, ids: PagedColumn, layout: Layout, parts: list[range], tokenizer_json: bytes | None) -> None:
        self._ids, self._layout, self._parts, self._tokenizer_json = ids, layout, parts, tokenizer_json
        self.names, self.main = list(layout.columns), "input_ids"
        self.is_ragged = not layout.is_even
        self.is_even = layout.is_even
        self.window = ids.window
        self._order = lru_cache(2)(self._order_of)
        self._fetching: tuple[int, int] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        raise OptionError("A stream's rows do not pickle. Pass the stream itself, or its Dataset.")

    def __len__(self) -> int:
        return self._parts[-1].stop

    @cached_property
    def digest(self) -> str:
        return key_of(self._ids.digest, self._layout.kind, self._layout.key)

    @property
    def tokenizer_json(self) -> bytes | None:
        return self._tokenizer_json

    def take(self, indices: Array, epoch: int) -> Columns:
        columns = self._layout.take(self._ids, indices)
        return {name: columns.get(name, columns["input_ids"]) for name in self.names}

    def lengths(self) -> Array:
        raise OptionError("That needs the length of every row, which a stream does not know. Pass its Dataset.")

    def _order_of(self, seed: int | None, epoch: int) -> WindowedOrder:
        return WindowedOrder(self._parts, self.window or 1, None if seed is None else (seed, epoch))

    def order(self, seed: int | None, epoch: int) -> Order | None:
        if self.window is None:
            return None if seed is None else Permutation(len(self), seed, epoch)
        return self._order(seed, epoch)

    def _fetch(self, parts: list[range]) -> None:
        with suppress(LazyDataError, OSError):  # it is raised when the rows are read
            for part in parts:
                self._ids.fetch(self._layout.page_of(self._ids, part.start))

    def expect(self, seed: int | None, epoch: int, position: int) -> None:
        if self.window is not None:
            order = self._order(seed, epoch)
            if self._fetching != (now := (epoch, int(order.window_at(np.int64(position))))):
                self._fetching = now
                parts = [*order.parts_of(now[1]), *order.parts_of(now[1] + 1)]
                threading.Thread(target=self._fetch, args=(parts,), name="hf_lazydata-fetch", daemon=True).start()
