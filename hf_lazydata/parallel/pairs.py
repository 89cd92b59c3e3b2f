"""Files to checked pairs of ids."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from hf_lazydata.errors import InputError, shown
from hf_lazydata.parallel.coding import Coder
from hf_lazydata.parallel.lines import Lines, joined, read_in_step
from hf_lazydata.parallel.options import SIDES, PairOptions, of_side
from hf_lazydata.ragged import Array, Ragged
from hf_lazydata.sources.places import PlaceLog
from hf_lazydata.threads import cores, ordered_map

DROPPED = ("num_blank", "num_too_long_source", "num_too_long_target")


@dataclass
class PairReader:
    files: Mapping[str, str]  # by column
    options: PairOptions
    coder: Coder
    dropped: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(DROPPED, 0)))

    def _pairs(self, lines: Lines) -> tuple[dict[str, Ragged], dict[str, int], Array]:
        columns = {name: self.coder.provisional(name, each) for name, each in lines.columns.items()}
        lengths = {name: rows.lengths for name, rows in columns.items()}
        blank = (lengths["source"] == 0) | (lengths["target"] == 0)
        for name, found in lengths.items():
            side = name.partition("_")[0]
            for row in np.flatnonzero((found != lengths[side]) & ~blank)[:1]:
                raise InputError(
                    f"{shown(self.files[name])}, line {lines.first + row}: there are {found[row]} factors for the "
                    f"{lengths[side][row]} words of that line in {shown(self.files[side])}. Give each word one."
                )
        source, target = (lengths[side] > of_side(self.options.max_seq_len, side) for side in SIDES)
        reasons = blank, source & ~blank, target & ~source & ~blank
        if len(kept := np.flatnonzero(~(blank | source | target))) < len(blank):
            columns = {name: rows.take(kept) for name, rows in columns.items()}
        return columns, {name: int(each.sum()) for name, each in zip(DROPPED, reasons, strict=True)}, lines.first + kept

    def provisional(
        self, advance: Callable[[int], None], places: PlaceLog | None = None
    ) -> Iterator[dict[str, Ragged]]:
        """The pairs that are kept. It is an error if there are none."""
        kept = 0
        with ThreadPoolExecutor(cores(), "hf_lazydata-pairs") as pool:
            lines = joined(read_in_step(self.files, self.options.encoding, advance), self.coder.batch_bytes)
            for columns, dropped, numbers in ordered_map(self._pairs, lines, pool, cores()):
                self.dropped.update(dropped)
                if places:
                    places.found(0, numbers)
                if count := len(columns["source"]):
                    kept += count
                    yield columns
        if not kept:
            blank, too_long = self.dropped["num_blank"], self.dropped.total() - self.dropped["num_blank"]
            raise InputError(
                f"No pair of {shown(self.files['source'])} and {shown(self.files['target'])} is left: {blank:,} have "
                f"a blank side, and {too_long:,} are longer than max_seq_len. Check the files, or raise it."
            )

    def final(self, columns: dict[str, Ragged]) -> dict[str, Ragged]:
        return {name: self.coder.final(name, rows) for name, rows in columns.items()}
