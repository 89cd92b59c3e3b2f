"""The tokenizing job, and its plan: input to pieces, pieces to jobs, jobs to a store."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import datasets
import msgspec

from hf_lazydata.chunks import Specials
from hf_lazydata.engines.encoding import Encoder
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.errors import InputError, TokenizerError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.hf.settings import caches_for, progress_bar
from hf_lazydata.shards.jobs import Job, Runner
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.processes import Advance, start_method
from hf_lazydata.shards.records import FORMAT_VERSION, Manifest, Receipt
from hf_lazydata.shards.writer import ShardWriter
from hf_lazydata.sources.dataset import plan_dataset
from hf_lazydata.sources.identity import HashMemo
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Piece, check_columns
from hf_lazydata.sources.places import PLACES, PlaceLog
from hf_lazydata.sources.planning import Planner
from hf_lazydata.sources.source import Skipped, Tally
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.origins import TOKENIZER, job_index, origins_of, sources_file
from hf_lazydata.stores.remote import RemoteStore
from hf_lazydata.stores.report import Report, SkippedRecord
from hf_lazydata.stores.tokens import TokenStore
from hf_lazydata.threads import cores

DROPPED = ("blank", "null", "no_tokens", "bad_record")
# Reading a piece is sequential, and feeds about this many encoding threads.
THREADS_PER_PROCESS = 4
# Work in Python runs on one thread, so its pieces are small enough to spread one file over processes.
PYTHON_PIECE_BYTES = 8_000_000
SMALL_FILE = 50_000
# Room in a shard for Arrow's schema and headers.
SHARD_OVERHEAD = 800


class Tokenize:
    """The task. Each process makes its encoder when it first needs one."""

    kind = "tokens"
    is_python = False

    def __init__(self, tokenizer: Snapshot) -> None:
        self.tokenizer, self.threads = tokenizer, cores()
        self.is_python = self.is_python or tokenizer.python is not None
        self._encoder: Encoder | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenize, (self.tokenizer,), {"threads": self.threads}

    @cached_property
    def key(self) -> str:
        return self.tokenizer.key

    @property
    def specials(self) -> Specials:
        """Those that the stored documents were given."""
        return self.tokenizer.specials

    @property
    def encoder(self) -> Encoder:
        with self._lock:
            self._encoder = self._encoder or Encoder(self.tokenizer, self.threads)
            return self._encoder

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()
            self._encoder = None

    def find_cut(self, data: bytes) -> tuple[int, str] | None:
        return self.encoder.engine.cutter.find(data)

    def write(self, piece: Piece, writer: ShardWriter, tally: Tally, counts: Counter[str]) -> None:
        room = (writer.max_bytes - SHARD_OVERHEAD) // self.encoder.engine.dtype.itemsize
        for chunk in self.encoder.chunks(piece.read(tally), counts, tally.places):
            for part in chunk.limited(room):
                writer.write(part.to_arrow())
            counts["tokens"] += len(chunk.rows.values)
            tally.advance(0)  # lets a stopped build stop us between two reads

    def __call__(self, piece: Piece, writer: ShardWriter, advance: Advance) -> dict[str, Any]:
        engine, tally = self.encoder.engine, Tally(advance)
        counts: Counter[str] = Counter()
        try:
            with PlaceLog(writer.folder / PLACES) as tally.places:
                self.write(piece, writer, tally, counts)
        except TokenizerError as error:
            raise TokenizerError(f"{piece}: {error}") from error
        except InputError:
            piece.confirm()  # a file that is being written explains a broken record best
            raise
        piece.confirm()
        counts.update(bad_record=tally.bad, documents_read=tally.bad)
        facts = {"engine": engine.name, "why_slow": engine.why_slow, "dtype": engine.dtype.name}
        return {
            **facts,
            **job_index(writer, len(piece.origins(0)), tally.line_ends, self.specials),
            "counts": dict(+counts),
            "skipped": tally.skipped,
        }


def _processes(task: Tokenize, options: BuildOptions) -> int | None:
    if options.num_proc or options.on_ray:
        return options.num_proc
    # Spawning runs the user's script again, which we do only when asked to.
    if start_method() != "fork":
        return 1
    return cores() if task.is_python else math.ceil(cores() / THREADS_PER_PROCESS)


def no_documents(name: object, counts: Counter[str], skipped: Sequence[SkippedRecord] = ()) -> InputError:
    dropped = ", ".join(f"{counts[reason]:,} {reason.replace('_', ' ')}" for reason in DROPPED if counts[reason])
    first = f" The first bad record is {skipped[0]}." if skipped else ""
    return InputError(f"There is no document with text in {name} ({dropped or 'it is empty'}).{first} Check the input.")


def _report(tokenizer: Snapshot, pieces: Sequence[Piece], receipts: list[Receipt]) -> Report:
    counts: Counter[str] = Counter()
    skipped = []
    for origins, receipt in zip(origins_of(pieces, receipts), receipts, strict=True):
        counts.update(receipt.facts["counts"])
        for note in sorted(Skipped(*note) for note in receipt.facts["skipped"]):
            file, lines_before = origins[note.span]
            skipped.append(SkippedRecord(file, lines_before + note.line, note.cause))
    if not counts["documents"]:
        raise no_documents(pieces[0] if pieces else "the dataset", counts, skipped)
    return Report(
        tokenizer=shown(tokenizer.name),
        engine=" and ".join(sorted({receipt.facts["engine"] for receipt in receipts})),
        why_slow=next(filter(None, (receipt.facts["why_slow"] for receipt in receipts)), None),
        redone_by_reference=counts["redone"],
        text_bytes=counts["text_bytes"],
        documents_read=counts["documents_read"],
        documents_kept=counts["documents"],
        documents_dropped={reason: counts[reason] for reason in DROPPED if counts[reason]},
        tokens_read=counts["text_tokens"],
        special_tokens_added=counts["tokens"] - counts["text_tokens"],
        literal_eos=counts["literal_eos"],
        unknown_tokens=counts["unknown"],
        tokens_kept=counts["tokens"],
        skipped=skipped,
        jobs=len(receipts),
    )


def build_store(
    data: list[str] | datasets.Dataset, task: Tokenize, reading: ReadOptions, options: BuildOptions
) -> TokenStore:
    cache, bucket = caches_for(options)
    memo = HashMemo(cache.hashes, forget=options.force)
    piece_bytes = min(options.piece_bytes, PYTHON_PIECE_BYTES) if task.is_python else options.piece_bytes

    @contextmanager
    def progress(left: list[Job[Piece]]) -> Iterator[Advance]:
        check_columns([job.work for job in left])
        if options.on_ray:
            task.threads = 1  # Ray gives each job one core
        elif (processes := min(runner.processes or 1, len(left))) > 1:
            task.close()  # threads do not survive a fork
            task.threads = math.ceil(cores() / processes)
        with progress_bar("Tokenizing", sum(job.size for job in left), "B") as advance:
            yield advance

    def describe(receipts: list[Receipt]) -> dict[str, Any]:
        facts = {"report": _report(task.tokenizer, pieces, receipts), "specials": task.specials}
        facts |= {"max_shard_size": options.shard_bytes, "dtype": receipts[0].facts["dtype"], "reading": reading}
        return dict(msgspec.json.decode(msgspec.json.encode({**facts, "input": str(pieces[0])})))

    def attach(receipts: list[Receipt]) -> dict[str, bytes]:
        tokenizer = {TOKENIZER: task.tokenizer.config.encode()} if task.tokenizer.config else {}
        return dict([sources_file(pieces, receipts)], **tokenizer)

    with closing(task):
        pieces: Sequence[Piece]
        if isinstance(data, datasets.Dataset):
            pieces = plan_dataset(data, reading, piece_bytes)
        else:
            with progress_bar("Hashing", len(data), " files", delay=1) as advance:
                pieces = Planner(reading, piece_bytes, memo, task.find_cut, task.key).plan(data, advance)
        jobs: list[Job[Piece]] = [
            Job(key_of(FORMAT_VERSION, piece.key, task.key, options.shard_bytes), piece, str(piece), piece.size)
            for piece in pieces
        ]
        # Reading small files is all Python and system calls, at which threads only get in each other's way.
        are_small = not isinstance(data, datasets.Dataset) and sum(job.size for job in jobs) < len(data) * SMALL_FILE
        readers = 1 if are_small or task.is_python else min(cores(), THREADS_PER_PROCESS)
        runner = Runner(
            bucket or cache, options.shard_bytes, options.force, _processes(task, options), readers, options.on_ray
        )
        store: CachedStore | RemoteStore
        if bucket:
            receipts, ran = runner.run(task, jobs, progress)
            attached = attach(receipts)
            manifest = Manifest.of(task.kind, describe(receipts), receipts, attached)
            store = RemoteStore.publish(bucket, manifest, attached, task.specials, cache, options.shard_cache_bytes)
            store.jobs_run = ran
        else:
            store = CachedStore.build(task.kind, runner, task, jobs, progress, describe, task.specials, attach)
    memo.save()
    return TokenStore(store)
