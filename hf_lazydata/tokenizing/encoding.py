"""A reader's batches to chunks of stored documents, on a pool of threads, with every document accounted for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.chunks import Chunk
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.base.threads import ordered_map
from hf_lazydata.base.utf8 import one_row
from hf_lazydata.engines.cutting import LongDocument, Part
from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.sources.evening import rebatch
from hf_lazydata.sources.scan import Batch
from hf_lazydata.stores.provenance import PlaceLog


class _Texts(NamedTuple):
    texts: pa.Array
    skip: int = 0
    first: bool = True
    last: bool = True

    @classmethod
    def of(cls, part: Part) -> "_Texts":
        return cls(one_row(part.data, pa.large_string()), part.skip, part.first, part.last)


class Encoder:
    """Several readings may share one, and so its threads."""

    def __init__(self, tokenizer: Snapshot, threads: int) -> None:
        self.engine = Engine(tokenizer, threads)
        self._frame = tokenizer.specials.stored
        counted = {"literal_eos": tokenizer.specials.eos, "unknown": tokenizer.specials.unk}
        self._counted = {name: id for name, id in counted.items() if id is not None}
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "hf_lazydata-encode")

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _texts(self, batches: Iterable[Batch], counts: Counter[str]) -> Iterator[_Texts]:
        document = None
        for batch in rebatch(batches, self.engine.batch_bytes):
            if not batch.is_fragment:
                counts["text_bytes"] += len(Ragged.from_binary(batch.texts).values)
                yield _Texts(batch.texts)
                continue
            counts["text_bytes"] += len(batch.texts[0])
            document = document or LongDocument(self.engine.cutter, self.engine.batch_bytes * 3 // 4, batch.context)
            yield from map(_Texts.of, document.add(batch.texts[0]))
            if batch.last:
                yield _Texts.of(document.rest(last=True))
                document = None
        if document:  # it goes on in the next piece
            yield _Texts.of(document.rest(last=False))

    def _encode(self, batch: _Texts) -> tuple[Chunk, Counter[str], Array]:
        """Also gives the rows of the batch that were dropped."""
        texts, kept = batch.texts, np.ones(len(batch.texts), bool)
        whole = batch.first and batch.last
        counts = Counter(documents_read=len(texts) if batch.last else 0, null=texts.null_count)
        if whole:
            blank = pc.or_(pc.utf8_is_space(texts), pc.equal(pc.binary_length(texts), 0))
            counts["blank"] = blank.true_count
            if counts["blank"] or counts["null"]:
                kept = ~blank.fill_null(True).to_numpy(zero_copy_only=False)
                texts = texts.filter(kept)
        ids, counts["redone"] = self.engine.encode(texts)
        if not whole:
            ids = Ragged.single(ids.values[batch.skip :])
        elif not (lengths := ids.lengths).all():
            ids = ids.take(np.flatnonzero(lengths))
            kept[np.flatnonzero(kept)[lengths == 0]] = False
            counts["no_tokens"] = len(texts) - len(ids)
        counts.update({name: int(np.count_nonzero(ids.values == id)) for name, id in self._counted.items()})
        counts.update(documents=len(ids) if batch.last else 0, text_tokens=len(ids.values))
        return Chunk(ids, batch.first, batch.last).framed(self._frame), counts, np.flatnonzero(~kept)

    def chunks(self, batches: Iterable[Batch], counts: Counter[str], places: PlaceLog | None = None) -> Iterator[Chunk]:
        texts = self._texts(places.noting(batches) if places else batches, counts)
        for chunk, more, dropped in ordered_map(self._encode, texts, self._pool, self._threads):
            if places and len(dropped):
                places.dropped(counts["documents_read"] + dropped)
            counts.update(more)
            if len(chunk.rows):
                yield chunk
