"""Any iterable of texts or records as a source.

Nothing tells whether it will give again what it gave before. So it is always read, and each piece is known by what it
holds: only tokenizing is spared.
"""

import copy
import os
import pickle
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import datasets
import pyarrow as pa

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.errors import InputError, OptionError, StorageError, shown
from hf_lazydata.io.service import is_url
from hf_lazydata.sources.columns import BadRecord, Wanted
from hf_lazydata.sources.dataset import DATASET, rows_scan
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import named_format, refuse_idle_options
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import GROWTH, Division
from hf_lazydata.sources.scan import Batch, Tally
from hf_lazydata.sources.shaping import shaped, widened_by

LEAST_PIECE, MOST_PIECE = 1 << 16, 32 << 20
LONGEST_PATH = 1000


def _reads_like_a_path(text: str) -> bool:
    return bool(named_format(text) or text.startswith(("/", "./", "../", "~/")) or os.path.isdir(os.path.dirname(text)))


def _are_paths(items: Collection[Any]) -> bool:
    if not all(isinstance(each, str) for each in items):
        return any(isinstance(each, os.PathLike) for each in items)
    if any("\n" in each or "\0" in each or len(each) > LONGEST_PATH for each in items):
        return False
    if all(len(each.split()) < 2 and each.isascii() for each in items) or any(map(os.path.isfile, items)):
        return True
    return all(_reads_like_a_path(each) or os.path.isdir(each) or is_url(each) for each in items)


def told_apart(data: Any) -> tuple[Any, bool]:
    """The same data, and whether it names files. Strings may be either; single words in a list are taken for paths."""
    if hasattr(data, "iterrows"):  # iterating over a DataFrame gives the names of its columns
        try:
            return datasets.Dataset.from_pandas(data, preserve_index=False), False
        except pa.ArrowException as error:
            raise InputError(f"The DataFrame has mixed types ({shown(error)}). Pass only the columns needed.") from None
    if isinstance(data, str | os.PathLike | FileList) or not isinstance(data, Iterable):
        return data, True
    if isinstance(data, datasets.Dataset | datasets.IterableDataset | Mapping):
        return data, False
    if isinstance(data, Collection):
        return data, _are_paths(data)
    first = list(islice(data := iter(data), 1))  # it may have no end
    if any(_are_paths([each]) and (os.path.exists(each) or _reads_like_a_path(str(each))) for each in first):
        return [*first, *data], True
    return chain(first, data), False


@dataclass
class HeldPiece:
    """Records in memory, each with its number from 1."""

    records: list[tuple[int, list[Any]]] | None
    first: int
    size: int
    key: str
    options: ReadOptions
    wanted: Wanted
    bad: list[tuple[int, str]]

    def __str__(self) -> str:
        return f"{DATASET} from row {self.first}"

    def read(self, tally: Tally) -> Iterator[Batch]:
        if self.records is None:
            raise StorageError("The cache was pruned while an iterable was tokenized. Start again.")
        scan = rows_scan(self.options, self.wanted, tally, self.first)
        for row, cause in self.bad:
            scan.bad(row, BadRecord(cause))
        yield from shaped(scan.batches(iter(self.records)), self.options, self.wanted)
        tally.advance(self.size)

    def confirm(self) -> None:
        """It holds its own copy."""

    def origins(self, lines_before: int) -> list[tuple[str, int]]:
        return [(DATASET, self.first - 1)]


@dataclass(frozen=True)
class IterableSource:
    records: Iterable[Any]
    options: ReadOptions
    wanted: Wanted
    is_many_small_files = False
    passed_over = ()

    def pieces(self, division: Division) -> None:
        """They are not known beforehand."""

    def _values(self, record: Any, wanted: Wanted) -> list[Any]:
        if isinstance(record, str | None) and wanted.only_text:
            return [record]
        if isinstance(record, list) and "messages" in wanted.values:
            record = {"messages": record}
        if not isinstance(record, Mapping):
            raise BadRecord(f"the record is a {type(record).__name__}, not a dict", "Yield a dict for each record")
        values = wanted.values_in(record if isinstance(record, dict) else dict(record))
        return values if wanted.only_text else copy.deepcopy(values)  # a generator may fill the same lists again

    def in_turn(self, division: Division, seed: int | None) -> Iterator[HeldPiece]:
        if seed is not None:
            raise OptionError(
                "An iterable is read from its start, so it cannot be sampled. Shuffle it, with no seed here."
            )
        refuse_idle_options(self.options, ["dataset"])
        wanted, source, first, done = widened_by(self.options, self.wanted), iter(self.records), 0, 0
        while True:
            limit = min(max(LEAST_PIECE, done // GROWTH), MOST_PIECE, division.piece_size)
            records, bad, size, digest = [], [], 0, Hash()
            for row, record in enumerate(source, 1):
                try:
                    records.append((row, values := self._values(record, wanted)))
                    is_text = wanted.only_text and values[0]
                    data = b"t" + values[0].encode(errors="surrogatepass") if is_text else pickle.dumps(values, 5)
                except BadRecord as problem:
                    rows_scan(self.options, self.wanted, Tally(), first).bad(row, problem)
                    bad.append((row, problem.cause))
                    data = problem.cause.encode()
                digest.update(len(data).to_bytes(8) + data)
                if (size := size + len(data) + 100) >= limit:
                    break
            if not size:
                return
            key = key_of("records", digest.hexdigest(), self.options.skips, *self.options.shaping_key)
            yield HeldPiece(records, first, size, key, self.options, self.wanted, bad)
            first, done = first + len(records) + len(bad), done + size
