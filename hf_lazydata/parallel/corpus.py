"""`prepare_parallel`, and the `ParallelCorpus` that it makes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import datasets
import msgspec
import pyarrow as pa

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.ragged import as_batch
from hf_lazydata.engines.decoding import Decoder, WordDecoder, decoder_of
from hf_lazydata.errors import FormatVersionError, LazyDataError, OptionError, StorageError, log, shown
from hf_lazydata.io.files import PathLike, local_folder
from hf_lazydata.jobs.location import Folder, Location
from hf_lazydata.jobs.manifest import MANIFEST, TOKENIZER, Manifest, read_versioned
from hf_lazydata.jobs.options import CacheOptions
from hf_lazydata.jobs.running import Execution, Job
from hf_lazydata.options import takes, whole_number
from hf_lazydata.parallel.buckets import batch_sizes, with_room_for
from hf_lazydata.parallel.coding import Markers
from hf_lazydata.parallel.loader import PairLoader
from hf_lazydata.parallel.options import (
    SIDES,
    PairLoaderOptions,
    PrepareOptions,
    SizeOptions,
    ValidationOptions,
    VocabularyOptions,
)
from hf_lazydata.parallel.preparing import PARALLEL, PairFacts, Prepare, vocabulary_file
from hf_lazydata.parallel.statistics import Statistics
from hf_lazydata.parallel.vocabulary import Vocab
from hf_lazydata.rows.dataset import MadeRows
from hf_lazydata.rows.passages import Passage
from hf_lazydata.rows.rows import RowPart, Rows
from hf_lazydata.stores.column import Column, chunks_of
from hf_lazydata.stores.provenance import PLACES, Places
from hf_lazydata.stores.shards import ShardStore, located
from hf_lazydata.stores.summary import BucketUse, Summary, bins_of, histogram

PREPARE_AGAIN = "Run lazy.prepare_parallel or `hf-lazydata prepare` again"


def _columns_of(batches: Iterable[pa.RecordBatch]) -> dict[str, Column]:
    held = list(batches)
    return {
        field.name: Column(chunks_of(held, field.name), field.type.value_type.to_pandas_dtype())
        for field in held[0].schema
    }


class PairRows(MadeRows):
    """The source as `input_ids` and the target as `labels`."""

    needed = ("input_ids", "labels")

    def __init__(self, store: ShardStore, home: ShardStore | None, corpus: "ParallelCorpus | None" = None) -> None:
        self._store, self.home, self._opened = store, home, corpus
        self.schema = next(self.batches()).schema

    def __reduce__(self) -> tuple[Any, ...]:
        return PairRows, (self._store, self.home)  # opening the corpus would read every shard, in every worker

    def __len__(self) -> int:
        return len(self._corpus)

    @cached_property
    def _corpus(self) -> "ParallelCorpus":
        return ParallelCorpus(self._store.path) if self._opened is None else self._opened

    @property
    def fingerprint(self) -> str:
        return key_of(PARALLEL, self._store.location.fingerprint(self._store.manifest))

    def batches(self, part: RowPart = None) -> Iterator[pa.RecordBatch]:
        renamed = {"source": "input_ids", "target": "labels"}
        for batch in self._store.batches():
            yield batch.rename_columns([renamed.get(name, name) for name in batch.schema.names])

    @property
    def report(self) -> Statistics:
        return self._corpus.statistics

    def summary(self) -> Summary:
        corpus, report = self._corpus, self.report
        tokens, sizes = report.num_tokens_source + report.num_tokens_target, corpus.shard_bytes
        buckets = zip(report.buckets, report.num_sents_per_bucket, report.average_len_target_per_bucket, strict=True)
        more = f" and {len(corpus.files) // 2 - 1:,} more" if len(corpus.files) > 2 else ""
        source, target = (file + more for file in corpus.files[:2])
        return Summary(
            sources={source: report.num_tokens_source, target: report.num_tokens_target}
            if source != target
            else {source: tokens},
            stored_bytes_per_token=sum(sizes) / tokens,
            unknown_rate=(report.num_unks_source + report.num_unks_target) / tokens,
            shard_bytes=sizes,
            lengths={side: bins_of(histogram(corpus.columns[side].lengths())) for side in SIDES},
            buckets=[
                BucketUse(*bucket, pairs, 1 - mean / bucket[1] if mean else 0.0) for bucket, pairs, mean in buckets
            ],
        )

    @cached_property
    def _places(self) -> Places:
        return Places(self._corpus.attached[PLACES])

    def locate(self, row: int, given: Decoder | None) -> list[Passage]:
        corpus, (part, line) = self._corpus, map(int, self._places.of(row))
        if (stored := corpus.attached.get(TOKENIZER)) or given:
            decoders = [decoder_of(given, stored)] * 2
        else:
            decoders = [WordDecoder(corpus.source_vocabs[0]), WordDecoder(corpus.target_vocabs[0])]
        found = []
        for side, file, decoder in zip(SIDES, corpus.files[2 * part : 2 * part + 2], decoders, strict=True):
            ids = corpus.columns[side].get(row).tolist()
            where: dict[str, Any] = {"document": row, "file": file, "first_line": line, "last_line": line}
            found.append(Passage(ids=ids, tokens=decoder.pieces(ids), scored=[side == "target"] * len(ids), **where))
        return found

    def passages(self, row: int, columns: Mapping[str, Any], given: Decoder | None) -> list[Passage]:
        return self.locate(row, given)


class ParallelCorpus:
    """Prepared parallel text. Opening it checks the format, every shard and the vocabularies.

    >>> _ = lazy.prepare_parallel("prepared", source="harbour.en", target="harbour.de")
    >>> corpus = lazy.ParallelCorpus("prepared", shared_vocab=False)
    >>> next(iter(corpus.loader(2, "sentence", shuffle=False)))["source"].shape
    (2, 8, 1)

    Attributes:
        source_vocabs, target_vocabs: A dict from token to id for the words, and one for each factor.
        buckets: The source and target length of each bucket.
        statistics: Counts and lengths, under Sockeye's names.
        files: The source and the target file, and so on if there are several.
    """

    def __init__(self, output: PathLike, *, shared_vocab: bool | None = None) -> None:
        self.path = path = local_folder(output)
        location, name = located(path, PREPARE_AGAIN)
        self._store = store = ShardStore.open(location, name)
        if not store.is_cached:  # it may have been copied from machine to machine
            store.verify()
        try:
            facts = self._facts = store.manifest.facts_as(PairFacts)
        except StorageError:
            raise StorageError(
                f"The manifest of {shown(path)} is not that of a parallel corpus. {PREPARE_AGAIN}."
            ) from None
        self.statistics, self.shared_vocab, self.files = facts.statistics, facts.shared_vocab, facts.paths
        columns, files = facts.columns, facts.files
        if shared_vocab is not None and shared_vocab != self.shared_vocab:
            raise OptionError(
                f"{shown(path)} was prepared with shared_vocab={self.shared_vocab}, not {shared_vocab}. "
                + ("A tokenizer is always shared." if facts.tokenizer else f"{PREPARE_AGAIN} with that setting.")
            )
        folder = Path(store.shards[0]).parent
        self._vocabs: dict[str, bytes] = {}
        present = {file.name for file in folder.glob("vocab.*.json")}
        if present != set(files) or present != set(map(vocabulary_file, columns)):
            raise StorageError(
                f"{shown(folder)} has {len(present)} vocabularies for {len(columns)} columns of words and factors: "
                f"{sorted(present ^ set(map(vocabulary_file, columns)))} is missing or extra. {PREPARE_AGAIN}."
            )
        for column in columns:
            data = (file := folder / vocabulary_file(column)).read_bytes()
            if Hash(data).hexdigest() != files[file.name]:
                raise StorageError(f"{shown(file)} is not the vocabulary that the ids were made with. {PREPARE_AGAIN}.")
            self._vocabs[column] = data
        self.buckets = self.statistics.buckets
        # Read now, since the folder may be prepared anew while this is open.
        self.attached = {name: (folder / name).read_bytes() for name in facts.attached}
        self.shard_bytes = store.shard_bytes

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
        return corpus if corpus._facts.key == key else None

    def __reduce__(self) -> tuple[Any, ...]:
        return ParallelCorpus, (self.path,), {"_store": self._store}  # which refuses to open if it was replaced

    def __len__(self) -> int:
        return self.statistics.num_sents

    @property
    def vocabulary_options(self) -> dict[str, Any]:
        """The options with which `prepare_parallel` encodes other files as these were."""
        sides = {"source": self.source_vocabs, "target": self.target_vocabs}
        words = {f"{side}_vocab": vocabs[0] for side, vocabs in sides.items()}
        factors = {f"{side}_factor_vocabs": vocabs[1:] for side, vocabs in sides.items()}
        return {} if self._facts.tokenizer else words | factors

    @takes(SizeOptions)
    def batch_sizes(self, options: SizeOptions) -> list[int]:
        """The pairs in a batch of each bucket."""
        return batch_sizes(self.buckets, self.statistics.average_len_target_per_bucket, options)

    def _markers(self, start: int | None) -> Markers:
        markers = self._facts.markers
        # BART and its kin have one of these tokens, and start with another than the BOS that was noted for them.
        is_misnoted = self._facts.tokenizer and not self._facts.knows_models and markers.start != markers.pad
        if start is None and (
            markers.start is None or (is_misnoted and {"<mask>", "__en__"} & self.target_vocabs[0].keys())
        ):
            raise OptionError(
                "The tokenizer does not show how its model starts to decode. Pass decoder_start_token_id=, from the "
                "model's config."
            )
        return markers if start is None else replace(markers, start=whole_number("decoder_start_token_id", start, 0))

    def _loader(self, columns: dict[str, Column], options: PairLoaderOptions) -> PairLoader:
        source, target = (int(columns[side].all_lengths().max()) for side in SIDES)
        buckets = with_room_for(self.buckets, (source, target))
        sizes = batch_sizes(self.buckets, self.statistics.average_len_target_per_bucket, options)
        sizes += [max(1, sizes[-1] * max(self.buckets[-1]) // max(each)) for each in buckets[len(sizes) :]]
        return PairLoader(columns, buckets, sizes, self._markers(options.decoder_start_token_id), options)

    @cached_property
    def columns(self) -> dict[str, Column]:
        return _columns_of(self._store.batches())

    @takes(PairLoaderOptions)
    def loader(self, options: PairLoaderOptions) -> PairLoader:
        """The training batches."""
        return self._loader(self.columns, options)

    @takes(ValidationOptions)
    def validation_loader(self, options: ValidationOptions) -> PairLoader:
        """Batches of raw files, encoded in memory like the training data, and in order unless `shuffle=True`.

        No pair is left out, so long ones get further buckets. A corpus that was prepared with a tokenizer needs that
        `tokenizer` here.
        """
        if list(files := options.files()) != self._facts.columns:
            raise OptionError(f"The corpus has {self._facts.columns}, but files were given for {list(files)}.")
        pairs = replace(self._facts.options, for_training=False)
        if not options.data_files:
            pairs = replace(pairs, source_column=None, target_column=None, input_format=None, field=None, quoting=None)
        vocabularies = VocabularyOptions(**self.vocabulary_options)
        task = Prepare(files, pairs, vocabularies, options.loaded_tokenizer())
        if task.coding_key != self._facts.tokenizer:
            raise OptionError("Pass as tokenizer= the one that the corpus was prepared with, and no other.")
        reader = task.reader()
        provisional = list(reader.provisional(lambda _: None))
        reader.coder.finish()
        loader = self._loader(_columns_of(as_batch(reader.final(each)) for each in provisional), options)
        loader.dropped = dict(reader.counted)
        return loader

    def as_rows(self) -> Rows:
        return PairRows(self._store, None, self)

    def as_dataset(self, cache_dir: PathLike | None = None) -> datasets.Dataset:
        """The pairs in file order, with the source as `input_ids` and the target as `labels`."""
        rows = PairRows(self._store, None, self)
        rows.home = ShardStore.home_for(
            self._store, PARALLEL, CacheOptions(cache_dir=cache_dir).cache, rows.fingerprint
        )
        return cast(datasets.Dataset, rows.as_dataset())


@takes(PrepareOptions)
def prepare_parallel(output: PathLike | None, options: PrepareOptions) -> ParallelCorpus:
    """Encode pairs of sentences into the folder `output`, or into the cache if that is None.

    A corpus that is already there is kept if it is current, and else replaced.

    >>> len(lazy.prepare_parallel("prepared", source="harbour.en", target="harbour.de", max_seq_len=12))
    10
    """
    task = Prepare(options.files(), options, options, options.loaded_tokenizer())
    task.max_shard_bytes = options.shard_bytes
    location: Location
    if output is None:
        corpus, location = None, options.cache
    else:
        path = local_folder(output)
        corpus = None if options.force else ParallelCorpus.if_current(path, task.key)
        earlier = read_versioned(path / MANIFEST, Manifest)
        location = Folder(path, overwrite=earlier is not None and earlier.kind == PARALLEL)
    if corpus is None:
        store = ShardStore.build(task, [Job(task.key, None, PARALLEL)], location, Execution(options.force))
        corpus = ParallelCorpus(store.path)
    corpus.files = task.paths  # what was prepared may have come from copies of them
    if (too_long := (counts := corpus.statistics).num_discarded + counts.num_truncated) or counts.num_bad_records:
        log.warning(f"{task.paths[0]}: {counts.lines()[0][1]}." + " Raise max_seq_len to keep more." * bool(too_long))
    return corpus
