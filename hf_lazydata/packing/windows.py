"""Overlapping windows for perplexity. Each token but the very first is scored once, with the most context there is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hf_lazydata.chunks import Frame
from hf_lazydata.packing.layout import IGNORED, Documents, Locate, Rows, reframed, stream_locator, without_last
from hf_lazydata.ragged import Array, Ragged

TOKENS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Windows:
    width: int
    stride: int
    stored: Frame
    frame: Frame
    only_between: bool
    is_view = False
    streams = True

    @property
    def columns(self) -> dict[str, str | None]:
        return {"input_ids": None, "labels": "int32"}

    def _scored(self, windows: Array, is_first: bool, counts: Counter[str]) -> Rows:
        overlap = self.width - self.stride
        labels = windows.astype(np.int32)
        labels[int(is_first) :, :overlap] = IGNORED
        counts["repeated"] += (len(windows) - is_first) * overlap
        offsets = np.arange(len(windows) + 1) * windows.shape[1]
        return {"input_ids": Ragged(windows.ravel(), offsets), "labels": Ragged(labels.ravel(), offsets)}

    def rows(self, documents: Documents, counts: Counter[str]) -> Iterator[Rows]:
        stream: Iterator[Array] = (
            each.rows.values for each in reframed(documents.chunks(), self.stored, self.frame, counts)
        )
        held, is_first = None, True
        at_once = max(1, TOKENS_AT_ONCE // self.width)
        for ids in without_last(stream, counts) if self.only_between else stream:
            held = ids if held is None else np.concatenate([held, ids])
            while len(held) >= self.width:
                windows = sliding_window_view(held, self.width)[:: self.stride][:at_once]
                yield self._scored(windows, is_first, counts)
                held, is_first = held[len(windows) * self.stride :], False
        if held is not None and len(held) > (0 if is_first else self.width - self.stride):
            yield self._scored(held[None], is_first, counts)

    def locator(self, documents: Documents) -> Locate:
        return stream_locator(documents, self.stored, self.frame, self.width, self.stride)
