"""The task that prepares a parallel corpus: two passes, in memory that grows only with the vocabularies."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import Hash, Key, key_of
from hf_lazydata.base.machine import cores
from hf_lazydata.base.ragged import Ragged, as_batch
from hf_lazydata.engines.tokenizer import Snapshot, snapshot
from hf_lazydata.errors import ChangedInputError, OptionError, shown
from hf_lazydata.io.files import Stamp, digest_of, identify
from hf_lazydata.io.progress import Advance, progress_bar
from hf_lazydata.jobs.manifest import TOKENIZER, Facts, Receipt
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.options import pick
from hf_lazydata.parallel.buckets import define_buckets, with_room_for
from hf_lazydata.parallel.coding import Coder, Markers, TokenizerCoder, WordCoder, decoder_start
from hf_lazydata.parallel.options import SIDES, PairOptions, VocabularyOptions, of_side
from hf_lazydata.parallel.reading import PairReader
from hf_lazydata.parallel.statistics import Lengths, Statistics
from hf_lazydata.parallel.vocabulary import VocabularyPlan, to_json
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import format_of, refuse_idle_options
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.readers import formats_among
from hf_lazydata.stores.provenance import PLACES, PlaceLog

# Large batches let the loader gather a batch's rows from few arrays.
STORED_TOKENS = 16 << 20
PARALLEL = "parallel"  # the kind of store


class PairFacts(Facts, kw_only=True):
    columns: list[str]
    options: PairOptions
    paths: list[str]  # a source and its target, for each part
    shared_vocab: bool
    tokenizer: str | None
    markers: Markers
    statistics: Statistics
    knows_models: bool = False  # release 0.1 started every decoder with BOS


def vocabulary_file(column: str) -> str:
    side, _, factor = column.partition("_factor")
    return f"vocab.{'src' if side == 'source' else 'trg'}.{factor or 0}.json"


def _spilled(batches: Iterator[dict[str, Ragged]], folder: Path, seen: Callable[[dict[str, Ragged]], None]) -> Any:
    """Take in all batches, then give them out again from a file without a name."""
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - it is closed with the reader
    stream = None
    for columns in batches:
        seen(columns)
        batch = as_batch(columns)
        stream = stream or pa.ipc.new_stream(file, batch.schema)
        stream.write_batch(batch)
    file.seek(0)
    return pa.ipc.open_stream(file)


class Prepare(Task[None]):
    """It has one job. `files` are by column."""

    kind = PARALLEL
    revision = 1

    def __init__(
        self, files: dict[str, FileList], pairs: PairOptions, vocabularies: VocabularyOptions, tokenizer: Any
    ) -> None:
        self.files, self.pairs, self.vocabularies, self.tokenizer = files, pairs, vocabularies, tokenizer
        if (files["source"] is files["target"]) != (pairs.source_column is not None):
            raise OptionError("data_files= goes with source_column= and target_column=, and they with it.")
        if pairs.skips and pairs.source_column is None:
            raise OptionError("Skipping a line would part the pairs. Leave on_bad_records out, and mend the line.")
        reading = pick(ReadOptions, vars(pairs))
        refuse_idle_options(reading, formats_among(files["source"], reading))
        if self.tokenizer is not None:
            self.vocabularies.refuse_beside_tokenizer()
            if len(self.files) > 2:
                raise OptionError(
                    "Factors belong to words, and a tokenizer does not keep to words. Pass one or the other."
                )

    @cached_property
    def _plan(self) -> VocabularyPlan:
        return VocabularyPlan(self.vocabularies, list(self.files))

    @cached_property
    def _snapshots(self) -> dict[str, Snapshot]:
        return {side: snapshot(self.tokenizer, as_target=side == "target") for side in SIDES}

    @cached_property
    def _stamps(self) -> dict[str, Stamp]:
        return {path: Stamp.of(path) for paths in self.files.values() for path in paths}

    def start(self, left: list[Job[None]], execution: Execution) -> AbstractContextManager[Advance]:
        return progress_bar("Preparing", sum(stamp.size for stamp in self._stamps.values()), "B")

    def describe(self, jobs: object, receipts: list[Receipt]) -> tuple[object, dict[str, bytes]]:
        return receipts[0].facts, {}

    @property
    def paths(self) -> list[str]:
        return [shown(path) for part in zip(self.files["source"], self.files["target"], strict=True) for path in part]

    @property
    def coding_key(self) -> str | None:
        """Stands for the tokenizer."""
        if self.tokenizer is None:
            return None
        return key_of([(each.key, each.specials.key) for each in self._snapshots.values()])

    def _contents(self, path: str) -> list[Key]:
        self._stamps[path].settle()
        format = format_of(path, pick(ReadOptions, vars(self.pairs)))
        told = [format.name, [(at, str(each)) for at, each in self.files["source"].members.items()]] * (
            self.pairs.source_column is not None
        )
        return [identify(path, self._stamps[path]), format.compression, *told]

    @cached_property
    def key(self) -> str:
        found = {path: self._contents(path) for path in self._stamps}
        contents = {column: [each for path in paths for each in found[path]] for column, paths in self.files.items()}
        shaping = [self.pairs.key, self.vocabularies.vocabulary_key, self._plan.given, self.coding_key]
        if self.tokenizer is not None and ((frame := self._snapshots["target"].specials.own).head or frame.size > 1):
            shaping.append(decoder_start(self.tokenizer, frame))
        return key_of(self.key_for("places.ipc", contents, *shaping), self.max_shard_bytes)

    def reader(self) -> PairReader:
        coder: Coder
        coder = (
            WordCoder(self._plan)
            if self.tokenizer is None
            else TokenizerCoder(self.tokenizer, self._snapshots, cores())
        )
        return PairReader(self.files, self.pairs, coder)

    def __call__(self, work: None, writer: ShardWriter, advance: Advance) -> PairFacts:
        reader, lengths = self.reader(), Lengths()
        coder = reader.coder
        added = [coder.added(side) for side in SIDES]

        def count(columns: dict[str, Ragged]) -> None:
            lengths.add(*(columns[side].lengths + extra for side, extra in zip(SIDES, added, strict=True)))

        with PlaceLog(writer.folder / PLACES) as places:
            spilled = _spilled(reader.provisional(advance, places), writer.folder, count)
        for path, stamp in self._stamps.items():
            if Stamp.of(path) != stamp:
                raise ChangedInputError.of(shown(path))
        vocabs = coder.finish()
        unknown, held, size = dict.fromkeys(SIDES, 0), [], 0
        for batch in spilled:
            columns = reader.final({name: Ragged.from_arrow(batch[name]) for name in self.files})
            for side in SIDES:
                unknown[side] += int(np.count_nonzero(columns[side].values == coder.markers.unk))
            held.append(as_batch(columns))
            if (size := size + sum(len(rows.values) for rows in columns.values())) >= STORED_TOKENS:
                writer.write(pa.concat_batches(held))
                held, size = [], 0
        if held:
            writer.write(pa.concat_batches(held))

        options = self.pairs
        source_limit, target_limit = (of_side(options.max_seq_len, side) + coder.added(side) for side in SIDES)
        ratio = lengths.ratio()[0] if options.bucket_scaling else None
        limits = source_limit, target_limit
        buckets = define_buckets(limits, options.bucket_width, ratio) if options.bucketing else [limits]
        statistics = lengths.statistics(
            with_room_for(buckets, lengths.longest),
            **reader.counted,
            **{f"num_unks_{side}": unknown[side] for side in SIDES},
            **{f"size_vocab_{side}": len(vocabs[side]) for side in SIDES},
        )
        files = {vocabulary_file(column): to_json(vocab) for column, vocab in vocabs.items()}
        config = None if self.tokenizer is None else self._snapshots["source"].config
        attached = {TOKENIZER: config.encode()} if config else {}
        for name, data in (files | attached).items():
            (writer.folder / name).write_bytes(data)
        return PairFacts(
            input=self.paths[0],
            attached={name: digest_of(str(writer.folder / name)) for name in (PLACES, *attached)},
            files={name: Hash(data).hexdigest() for name, data in files.items()},
            columns=list(self.files),
            options=pick(PairOptions, vars(options) | {"filters": None}),
            paths=self.paths,
            shared_vocab=self.vocabularies.shared_vocab or self.tokenizer is not None,
            tokenizer=self.coding_key,
            markers=coder.markers,
            statistics=statistics,
            knows_models=True,
            key=self.key,
        )
