"""`Documents.save`: a folder that holds the tokens, the tokenizer and where each document came from."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from hf_lazydata.base.chunks import LOSS_MASK, RECORD_HASH
from hf_lazydata.base.ragged import as_batch
from hf_lazydata.errors import OptionError
from hf_lazydata.io.files import PathLike, local_folder
from hf_lazydata.io.progress import Advance
from hf_lazydata.jobs.location import Folder
from hf_lazydata.jobs.manifest import TOKENIZER
from hf_lazydata.jobs.options import ShardOptions
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.stores.column import CHUNK_VALUES
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.kept import KEPT, write_kept
from hf_lazydata.stores.provenance import PLACES, PlaceLog, sources_file
from hf_lazydata.stores.tokens import SHARD_OVERHEAD, JobIndex, TokenFacts, TokenStore


class _Save(Task[Documents]):
    def __init__(self, documents: Documents, max_shard_bytes: int) -> None:
        self.kind, self.max_shard_bytes = "chats" if documents.store.holds_chats else "tokens", max_shard_bytes
        self._spans: dict[tuple[str, bool], int] = {}  # each file, and whether it is text

    def _write_ids(self, documents: Documents, writer: ShardWriter) -> None:
        store = documents.store
        if store.holds_chats:
            fields = ["input_ids", LOSS_MASK, *[RECORD_HASH] * store.has_record_hashes]
            for start in range(0, len(documents), 1024):
                numbers = documents.numbers(np.arange(start, min(start + 1024, len(documents))))
                writer.write(as_batch({field: store.column(field).take(numbers) for field in fields}))
            return
        for chunk in documents.chunks():
            for part in chunk.limited((writer.max_bytes - SHARD_OVERHEAD) // documents.dtype.itemsize):
                writer.write(part.to_arrow())

    def __call__(self, work: Documents, writer: ShardWriter, advance: Advance) -> JobIndex:
        (store := work.store).verify()
        self._write_ids(work, writer)
        tokens, kept = Counter[int](), []
        with PlaceLog(writer.folder / PLACES) as places:
            for start in range(0, len(work), CHUNK_VALUES):
                numbers = work.numbers(rows := np.arange(start, min(start + CHUNK_VALUES, len(work))))
                untraced = [(store.input_name, False)], np.zeros_like(numbers), numbers
                files, among, lines = store.tracer.records(numbers) if store.tracer else untraced
                spans = [self._spans.setdefault(file, len(self._spans)) for file in files]
                places.located(np.array(spans)[among], lines)
                for span, count in zip(spans, np.bincount(among, work.lengths[rows]).tolist(), strict=True):
                    tokens[span] += int(count)
                kept += [pa.table(store.kept.take(numbers))] if store.kept else []
        if kept:
            write_kept(writer.folder / KEPT, kept, np.empty(0))
        index = JobIndex.of(writer, 1, [is_text for _, is_text in self._spans], store.specials)
        return msgspec.structs.replace(index, span_tokens=[tokens[span] for span in self._spans.values()])

    def describe(self, jobs: Sequence[Job[Documents]], receipts: object) -> tuple[TokenFacts, dict[str, bytes]]:
        documents, store = jobs[0].work, jobs[0].work.store
        attached = dict([sources_file([[(file, 0) for file, _ in self._spans]])])
        attached |= {TOKENIZER: store.tokenizer_json} if store.tokenizer_json else {}
        facts = TokenFacts(
            input=store.input_name,
            attached=list(attached),
            report=documents.report,
            specials=store.specials,
            max_shard_size=self.max_shard_bytes,
            dtype=documents.dtype.name,
            reading=documents.settings,
        )
        return facts, attached


def save(documents: Documents, path: PathLike, max_shard_size: int | str, overwrite: bool) -> None:
    store = documents.store
    if store.is_text or store.map_fn or store.field != "input_ids" or not len(documents):
        raise OptionError(f"save() takes stored ids as they are, unlike {documents}. Use lazy.write_store.")
    store.refuse_masks(documents)
    task = _Save(documents, ShardOptions(max_shard_size=max_shard_size).shard_bytes)
    TokenStore.build(
        task, [Job("", documents, "the documents")], Folder(local_folder(path), overwrite=overwrite), Execution()
    )
