"""The task that tokenizes documents, and its plan: a source to pieces, pieces to jobs, jobs to a store."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import msgspec

from hf_lazydata.base.chunks import Specials
from hf_lazydata.base.machine import workers
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.errors import InputError, TokenizerError, TooLittleError, shown
from hf_lazydata.io.progress import Advance, progress_bar
from hf_lazydata.jobs.manifest import TOKENIZER, Receipt
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.jobs.processes import start_method
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.sources.company import PassedOver, most_telling
from hf_lazydata.sources.dataset import DATASET
from hf_lazydata.sources.memo import HashMemo
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Division, Piece, Source, check_columns
from hf_lazydata.sources.scan import Skipped, Tally
from hf_lazydata.stores.provenance import PLACES, Origins, PlaceLog, origins_of, sources_file
from hf_lazydata.stores.report import Report, SkippedRecord
from hf_lazydata.stores.tokens import SHARD_OVERHEAD, JobIndex, TokenFacts, TokenStore
from hf_lazydata.tokenizing.encoding import Encoder
from hf_lazydata.tokenizing.waves import CUT_SHORT, Waves

DROPPED = ("blank", "null", "no_tokens", "bad_record", "filtered")
LEFT_OUT = "left out: "  # starts the counts of what a chat template did not write
# Reading a piece is sequential, and feeds about this many encoding threads.
THREADS_PER_PROCESS = 4
# Work in Python runs on one thread, so its pieces are small enough to spread one file over processes.
PYTHON_PIECE_BYTES = 8_000_000
# The most memory that an encoding thread takes, and a worker process with one thread.
THREAD_BYTES, PROCESS_BYTES = 350_000_000, 600_000_000


class JobFacts(JobIndex, kw_only=True):
    engine: str
    why_slow: str | None
    dtype: str
    line_ends: int
    counts: dict[str, int]
    skipped: list[Skipped]
    passed_over: list[tuple[int, PassedOver]] = []


def no_documents(name: object, counts: Counter[str], skipped: Sequence[SkippedRecord] = ()) -> InputError:
    dropped = ", ".join(f"{counts[reason]:,} {reason.replace('_', ' ')}" for reason in DROPPED if counts[reason])
    first = f" The first bad record is {skipped[0]}." if skipped else ""
    return TooLittleError(
        f"There is no document with text in {name} ({dropped or 'it is empty'}).{first} Check the input."
    )


def _report(
    tokenizer: Snapshot, origins: Origins, jobs: list[JobFacts], name: object, passed: list[PassedOver]
) -> Report:
    counts: Counter[str] = Counter()
    skipped = []
    for spans, job in zip(origins, jobs, strict=True):
        counts.update(job.counts)
        passed += [each._replace(file=f"{spans[span][0]}/{shown(each.file)}") for span, each in job.passed_over]
        for note in sorted(job.skipped, key=lambda note: (note.span, note.member, note.line)):
            file, lines_before = spans[note.span]
            skipped.append(
                SkippedRecord(
                    f"{file}/{shown(note.member)}" if note.member else file, lines_before + note.line, note.cause
                )
            )
    if not counts["documents"]:
        raise no_documents(name, counts, skipped)
    return Report(
        tokenizer=shown(tokenizer.name),
        engine=" and ".join(sorted({job.engine for job in jobs})),
        why_slow=next(filter(None, (job.why_slow for job in jobs)), None),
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
        divided_chats=counts["divided_chats"],
        extra_documents=counts["extra_documents"],
        left_out={name.removeprefix(LEFT_OUT): count for name, count in counts.items() if name.startswith(LEFT_OUT)},
        skipped=skipped,
        passed_over=most_telling(passed),
        jobs=len(jobs),
    )


class Tokenize(Task[Piece]):
    """Each process makes its encoder when it first needs one."""

    kind = "tokens"
    revision = 1
    runs_python = False  # on one thread, so that only processes make it faster

    def __init__(self, tokenizer: Snapshot, reading: ReadOptions, max_shard_bytes: int) -> None:
        self.tokenizer, self.reading, self.max_shard_bytes = tokenizer, reading, max_shard_bytes
        self.threads = workers(THREAD_BYTES)
        self.runs_python = self.runs_python or tokenizer.python is not None
        self.variant = self.specials.key
        self._passed_over: Sequence[PassedOver] = ()
        self._encoder: Encoder | None = None
        self._input_bytes = 0
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passed_over": (), "_encoder": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @cached_property
    def coding_key(self) -> str:
        """Stands for how a record becomes ids."""
        return self.tokenizer.key

    @property
    def specials(self) -> Specials:
        """Those that the stored documents were given."""
        return self.tokenizer.specials

    @property
    def settings(self) -> dict[str, Any]:
        """The options, for people."""
        return self.reading.settings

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

    def start(self, left: list[Job[Piece]], execution: Execution) -> AbstractContextManager[Advance]:
        check_columns([job.work for job in left])
        if execution.on_ray:
            self.threads = 1  # Ray gives each job one core
        elif (processes := min(execution.processes or 1, len(left))) > 1:
            self.close()  # threads do not survive a fork
            self.threads = math.ceil(workers(THREAD_BYTES) / processes)
        self._input_bytes = sum(job.size for job in left)
        return progress_bar("Tokenizing", sum(job.size for job in left), "B")

    def write(self, piece: Piece, writer: ShardWriter, tally: Tally, places: PlaceLog) -> Counter[str]:
        counts: Counter[str] = Counter()
        room = (writer.max_bytes - SHARD_OVERHEAD) // self.encoder.engine.dtype.itemsize
        for chunk in self.encoder.chunks(piece.read(tally), counts, places):
            for part in chunk.limited(room):
                writer.write(part.to_arrow())
            counts["tokens"] += len(chunk.rows.values)
            tally.advance(0)  # lets a stopped build stop us between two reads
        return counts

    def __call__(self, piece: Piece, writer: ShardWriter, advance: Advance) -> JobFacts:
        engine, tally = self.encoder.engine, Tally(advance)
        engine.expect(self._input_bytes)
        try:
            with PlaceLog(writer.folder / PLACES) as places:
                counts = self.write(piece, writer, tally, places)
        except TokenizerError as error:
            raise TokenizerError(f"{piece}: {error}") from error
        except InputError:
            piece.confirm()  # a file that is being written explains a broken record best
            raise
        piece.confirm()
        counts.update(tally.counts + Counter({CUT_SHORT: tally.is_cut_short}))
        return JobFacts(
            **msgspec.structs.asdict(JobIndex.of(writer, len(piece.origins(0)), tally.text_spans, self.specials)),
            engine=engine.name,
            why_slow=engine.why_slow,
            dtype=engine.dtype.name,
            line_ends=tally.line_ends,
            counts=dict(+counts),
            skipped=tally.skipped,
            passed_over=tally.passed_over,
        )

    def describe(self, jobs: Sequence[Job[Piece]], receipts: list[Receipt]) -> tuple[TokenFacts, dict[str, bytes]]:
        done, source = [receipt.facts_as(JobFacts) for receipt in receipts], jobs[0].name if jobs else DATASET
        origins = origins_of([job.work for job in jobs], [each.line_ends for each in done])
        attached = dict([sources_file(origins)])
        attached |= {TOKENIZER: self.tokenizer.config.encode()} if self.tokenizer.config else {}
        facts = TokenFacts(
            input=source,
            attached=list(attached),
            report=_report(self.tokenizer, origins, done, source, list(self._passed_over)),
            specials=self.specials,
            max_shard_size=self.max_shard_bytes,
            dtype=done[0].dtype,
            reading=self.settings,
        )
        return facts, attached

    def _execution(self, source: Source, options: BuildOptions) -> Execution:
        execution = options.execution
        if not execution.processes and not execution.on_ray:
            # Spawning runs the user's script again, which we do only when asked to.
            useful = workers(PROCESS_BYTES) if self.runs_python else math.ceil(self.threads / THREADS_PER_PROCESS)
            execution = execution._replace(processes=useful if start_method() == "fork" else 1)
        is_serial = source.is_many_small_files or self.runs_python
        return execution._replace(threads=1 if is_serial else min(self.threads, THREADS_PER_PROCESS))

    def _job(self, piece: Piece) -> Job[Piece]:
        return Job(self.key_for(piece.key, self.coding_key, self.max_shard_bytes), piece, str(piece), piece.size)

    @contextmanager
    def _dividing(self, source: Source, options: BuildOptions) -> Iterator[Division]:
        memo = HashMemo(options.cache.hashes, forget=options.force)
        piece_bytes = min(options.piece_bytes, PYTHON_PIECE_BYTES) if self.runs_python else options.piece_bytes
        location, self._passed_over = options.location, source.passed_over

        def is_finished(piece: Piece) -> bool:
            return location.finished(self._job(piece).key) is not None

        yield Division(piece_bytes, memo, self.find_cut, self.coding_key, is_finished)
        memo.save()

    @contextmanager
    def gradually(
        self, source: Source, options: BuildOptions, seed: int | None = None
    ) -> Iterator[tuple[Waves, Callable[[], TokenStore]]]:
        """Waves of pieces, and what makes a store of those that they have taken."""
        location, execution, ran = options.location, self._execution(source, options), 0

        def run(pieces: Sequence[Piece]) -> list[Counter[str]]:
            nonlocal ran
            receipts, more = self.run(list(map(self._job, pieces)), location, execution)
            ran += more
            return [Counter(receipt.facts_as(JobFacts).counts) for receipt in receipts]

        def store() -> TokenStore:
            made = TokenStore.build(self, list(map(self._job, waves.pieces)), location, execution._replace(force=False))
            made.jobs_run = min(ran, len(waves.pieces))
            return made

        with self._dividing(source, options) as division:
            waves = Waves(source.in_turn(division, seed), run, is_sample=seed is not None)
            yield waves, store

    def store_of(self, source: Source, options: BuildOptions) -> TokenStore:
        with self._dividing(source, options) as division:
            if (pieces := source.pieces(division)) is not None:
                jobs, location = list(map(self._job, pieces)), options.location
                # Stored tokens seldom take less than a quarter of their input.
                location.check_shard_count(sum(job.size // 4 // self.max_shard_bytes + 1 for job in jobs))
                return TokenStore.build(self, jobs, location, self._execution(source, options))
        with self.gradually(source, options) as (waves, store):
            waves.until(math.inf)
            return store()
