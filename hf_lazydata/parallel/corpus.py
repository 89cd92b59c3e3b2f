"""`ParallelCorpus`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import datasets
import msgspec
import pyarrow as pa

from hf_lazydata.engines.tokenizer import load_tokenizer
from hf_lazydata.errors import FormatVersionError, LazyDataError, OptionError, StorageError, shown
from hf_lazydata.hashing import Hash, key_of
from hf_lazydata.hf.settings import cache_for
from hf_lazydata.hf.views import as_batch, mapped_dataset
from hf_lazydata.loading.batches import LoaderOptions
from hf_lazydata.options import names, pick, refuse_unknown
from hf_lazydata.packing.buckets import batch_sizes
from hf_lazydata.parallel.coding import Markers
from hf_lazydata.parallel.loader import PairLoader
from hf_lazydata.parallel.options import PairOptions, VocabularyOptions, column_name
from hf_lazydata.parallel.preparing import Preparation, vocabulary_file
from hf_lazydata.parallel.statistics import Statistics
from hf_lazydata.parallel.vocabulary import Vocab
from hf_lazydata.remote.service import StorageOptions
from hf_lazydata.shards.folders import Folder, local_folder
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.sources.files import PathLike, find_files
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.records import Records, chunks_of

KIND = "parallel"
REMEDY = "Run lazy.prepare_parallel or `hf-lazydata prepare` again"
PREFETCH = 64  # these batches are small
Files = PathLike | Sequence[PathLike]


def columns_of(
    source: PathLike, target: PathLike, source_factors: Files, target_factors: Files, storage: StorageOptions = None
) -> dict[str, str]:
    files = {}
    for side, words, factors in (("source", source, source_factors), ("target", target, target_factors)):
        for index, pattern in enumerate(
            [words, *([factors] if isinstance(factors, str | os.PathLike) else factors or ())]
        ):
            if len(found := find_files(pattern, storage=storage)) > 1:
                raise OptionError(f"{column_name(side, index)} must be one file, but {shown(pattern)} is {len(found)}.")
            files[column_name(side, index)] = found[0]
    return files


def _records(batches: Iterable[pa.RecordBatch]) -> dict[str, Records]:
    held = list(batches)
    return {
        field.name: Records(chunks_of(held, field.name), field.type.value_type.to_pandas_dtype())
        for field in held[0].schema
    }


@dataclass(frozen=True)
class Renamed:
    shards: CachedStore | Folder
    home: CachedStore
    corpus: "ParallelCorpus | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Renamed, (self.shards, self.home)  # opening the corpus would read every shard, in every worker

    def __deepcopy__(self, memo: object) -> "Renamed":
        return self

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self.shards.batches():
            yield batch.rename_columns(
                [{"source": "input_ids", "target": "labels"}.get(n, n) for n in batch.schema.names]
            )


class ParallelCorpus:
    """Prepared parallel text. Opening it checks the format, every shard and the vocabularies.

    >>> corpus = lazy.ParallelCorpus("prepared", shared_vocab=False)
    >>> for batch in corpus.loader(4096): ...

    Attributes:
        source_vocabs, target_vocabs: A dict from token to id for the words, and one for each factor.
        buckets: The source and target length of each bucket.
        statistics: Counts and lengths, under Sockeye's names.
        files: The source and the target file.
    """

    def __init__(self, output: PathLike, *, shared_vocab: bool | None = None) -> None:
        self.path = path = local_folder(output)
        self._shards = CachedStore.open(path) if CachedStore.is_at(path) else Folder.open(path, REMEDY)
        if isinstance(self._shards, Folder):  # it may have been copied from machine to machine
            self._shards.verify(REMEDY)
        facts = self._facts = self._shards.manifest.facts
        try:
            self.statistics = msgspec.convert(facts["statistics"], Statistics)
            self._options, self._markers = msgspec.convert(facts["options"], PairOptions), Markers(**facts["markers"])
            self.shared_vocab, columns, files = facts["shared_vocab"], facts["columns"], facts["files"]
            self.files, attached = facts["paths"], facts["attached"]
        except (KeyError, TypeError, ValueError):
            raise StorageError(f"The manifest of {shown(path)} is not that of a parallel corpus. {REMEDY}.") from None
        if shared_vocab is not None and shared_vocab != self.shared_vocab:
            raise OptionError(
                f"{shown(path)} was prepared with shared_vocab={self.shared_vocab}, not {shared_vocab}. "
                + ("A tokenizer is always shared." if facts["tokenizer"] else f"{REMEDY} with that setting.")
            )
        folder = self._shards.shards[0].parent
        self._vocabs: dict[str, bytes] = {}
        present = {file.name for file in folder.glob("vocab.*.json")}
        if present != set(files) or present != set(map(vocabulary_file, columns)):
            raise StorageError(
                f"{shown(folder)} has {len(present)} vocabularies for {len(columns)} columns of words and factors: "
                f"{sorted(present ^ set(map(vocabulary_file, columns)))} is missing or extra. {REMEDY}."
            )
        for column in columns:
            data = (file := folder / vocabulary_file(column)).read_bytes()
            if Hash(data).hexdigest() != files[file.name]:
                raise StorageError(f"{shown(file)} is not the vocabulary that the ids were made with. {REMEDY}.")
            self._vocabs[column] = data
        self.buckets = self.statistics.buckets
        # Read now, since the folder may be prepared anew while this is open.
        self.attached = {name: (folder / name).read_bytes() for name in attached}
        self.shard_bytes = self._shards.manifest.shard_bytes

    def _vocabs_of(self, side: str) -> list[Vocab]:
        return [msgspec.json.decode(data) for column, data in self._vocabs.items() if column.startswith(side)]

    @cached_property
    def source_vocabs(self) -> list[Vocab]:
        return self._vocabs_of("source")

    @cached_property
    def target_vocabs(self) -> list[Vocab]:
        return self._vocabs_of("target")

    @classmethod
    def if_current(cls, output: Path, key: str) -> "ParallelCorpus | None":
        try:
            corpus = cls(output)
        except FormatVersionError:
            raise
        except LazyDataError:
            return None
        return corpus if corpus._facts.get("key") == key else None

    def __reduce__(self) -> tuple[Any, ...]:
        return ParallelCorpus, (self.path,), {"_shards": self._shards}  # which refuse to open if they were replaced

    def __len__(self) -> int:
        return self.statistics.num_sents

    @property
    def vocabulary_options(self) -> dict[str, Any]:
        """The options with which `prepare_parallel` encodes other files as these were."""
        sides = {"source": self.source_vocabs, "target": self.target_vocabs}
        words = {f"{side}_vocab": vocabs[0] for side, vocabs in sides.items()}
        factors = {f"{side}_factor_vocabs": vocabs[1:] for side, vocabs in sides.items()}
        return {} if self._facts["tokenizer"] else words | factors

    def batch_sizes(
        self, batch_size: int, batch_type: str = "word", *, multiple_of: int = 1, num_devices: int | None = None
    ) -> list[int]:
        """The pairs in a batch of each bucket.

        Args:
            batch_type: `batch_size` counts pairs ("sentence"), target words on average ("word"), or at most the
                padded tokens of either side ("max-word").
            multiple_of: For words, the pairs are a multiple of this.
            num_devices: And of this too. With "word", the last bucket's batch is then also made the largest.
        """
        means = self.statistics.average_len_target_per_bucket
        return batch_sizes(self.buckets, means, batch_size, batch_type, multiple_of, num_devices)

    def _loader(
        self, columns: dict[str, Records], batch_size: int, batch_type: str, given: dict[str, Any]
    ) -> PairLoader:
        sizing = {name: given.pop(name) for name in ("multiple_of", "num_devices") if name in given}
        refuse_unknown(given, [*names(LoaderOptions), "multiple_of", "num_devices"], "A parallel loader")
        sizes = self.batch_sizes(batch_size, batch_type, **sizing)
        return PairLoader(
            columns, self.buckets, sizes, self._markers, pick(LoaderOptions, {"prefetch": PREFETCH, **given})
        )

    @cached_property
    def columns(self) -> dict[str, Records]:
        return _records(self._shards.batches())

    def loader(self, batch_size: int, batch_type: str = "word", **options: Any) -> PairLoader:
        """The training batches. `options` are those of `batch_sizes` and the fields of `LoaderOptions`."""
        return self._loader(self.columns, batch_size, batch_type, options)

    def validation_loader(
        self,
        batch_size: int,
        batch_type: str = "word",
        *,
        source: PathLike,
        target: PathLike,
        source_factors: Files = (),
        target_factors: Files = (),
        tokenizer: Any = None,
        storage_options: StorageOptions = None,
        **options: Any,
    ) -> PairLoader:
        """Batches of raw files, encoded in memory like the training data, and in order unless `shuffle=True`.

        The loader's `dropped` counts the pairs that are blank or too long. A corpus that was prepared with a
        tokenizer needs that `tokenizer` here.
        """
        files = columns_of(source, target, source_factors, target_factors, storage_options)
        if list(files) != self._facts["columns"]:
            raise OptionError(f"The corpus has {self._facts['columns']}, but files were given for {list(files)}.")
        tokenizer = None if tokenizer is None else load_tokenizer(tokenizer)
        preparation = Preparation(files, self._options, VocabularyOptions(**self.vocabulary_options), tokenizer)
        if preparation.coding_key != self._facts["tokenizer"]:
            raise OptionError("Pass as tokenizer= the one that the corpus was prepared with, and no other.")
        reader = preparation.reader()
        provisional = list(reader.provisional(lambda _: None))
        reader.coder.finish()
        columns = _records(as_batch(reader.final(each)) for each in provisional)
        loader = self._loader(columns, batch_size, batch_type, {"shuffle": False, **options})
        loader.dropped = dict(reader.dropped)
        return loader

    def as_dataset(self, cache_dir: PathLike | None = None) -> datasets.Dataset:
        """The pairs in file order, with the source as `input_ids` and the target as `labels`."""
        shards = self._shards
        fingerprint = key_of(KIND, shards.fingerprint)
        cache = cache_for(BuildOptions(cache_dir=cache_dir))
        home = (
            shards if isinstance(shards, CachedStore) else CachedStore.empty(KIND, cache, fingerprint, shown(self.path))
        )
        view = Renamed(shards, home, self)
        return mapped_dataset(view, home, datasets.Features.from_arrow_schema(next(iter(view)).schema), fingerprint)
