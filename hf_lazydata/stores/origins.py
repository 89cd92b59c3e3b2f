"""What ties a tokenized store to its input: noted when it is built, and looked up when a row is traced.

A job knows its documents' lines only within its piece, so that it stays valid when files move or grow. The store adds
the files' names, and the lines before each piece.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from hf_lazydata.chunks import Specials
from hf_lazydata.hashing import Hash
from hf_lazydata.ragged import Array
from hf_lazydata.shards.records import Receipt
from hf_lazydata.shards.writer import ShardWriter, read_shards
from hf_lazydata.sources.pieces import Piece
from hf_lazydata.sources.places import PLACES, Places
from hf_lazydata.stores.histogram import histogram
from hf_lazydata.stores.paged import Page
from hf_lazydata.stores.records import Records, chunks_of

TOKENIZER = "tokenizer.json"


def job_index(writer: ShardWriter, spans: int, line_ends: int, specials: Specials) -> dict[str, Any]:
    """The facts by which a finished job's documents are found."""
    shards = [list(read_shards([writer.folder / shard.name])) for shard in writer.finish()]
    pages = [Page.of(batches) for batches in shards]
    records = Records(chunks_of((batch for batches in shards for batch in batches), "input_ids"), np.uint8)
    firsts = [0, records.count]
    if spans > 1:
        firsts = Places((writer.folder / PLACES).read_bytes()).first_documents(spans, records.count).tolist()
    # The first document may have begun in the job before, and the last go on in the next. They are binned later.
    bins = histogram(records.lengths(), specials)
    edges = [
        records.position(index + 1) - records.position(index)
        for index in sorted({0, records.count - 1})
        if records.count
    ]
    bins -= histogram([np.array(edges, np.int64)], specials)
    return {
        "pages": pages,
        "span_tokens": np.diff([records.position(first) for first in firsts]).tolist(),
        "line_ends": line_ends,
        "lengths": [[index, *bins[index].tolist()] for index in np.flatnonzero(bins[:, 0]).tolist()],
        "edge_lengths": edges,
    }


def origins_of(pieces: Sequence[Piece], receipts: Sequence[Receipt]) -> Iterator[list[tuple[str, int]]]:
    """For each job, the file of each span and the lines before it."""
    lines = 0
    for piece, receipt in zip(pieces, receipts, strict=True):
        yield (origins := piece.origins(lines))
        lines = origins[-1][1] + receipt.facts["line_ends"]


def sources_file(pieces: Sequence[Piece], receipts: Sequence[Receipt]) -> tuple[str, bytes]:
    """Its name follows its contents, because copies of one input share a store."""
    data = msgspec.json.encode(list(origins_of(pieces, receipts)))
    return f"sources.{Hash(data).hexdigest()}.json", data


def length_histogram(receipts: Sequence[Receipt], specials: Specials) -> Array:
    """Of a whole store, from its receipts alone."""
    lengths: list[int] = []
    is_open = False
    for facts in (receipt.facts for receipt in receipts if receipt.shards):
        first, *last = facts["edge_lengths"]
        lengths += [first + (lengths.pop() if is_open else 0), *last]
        documents, _, tail = facts["pages"][-1]
        is_open = bool(tail or not documents)
    bins = histogram([np.array(lengths, np.int64)], specials)
    inner = np.array([entry for receipt in receipts for entry in receipt.facts["lengths"]], np.int64).reshape(-1, 3)
    np.add.at(bins, inner[:, 0], inner[:, 1:])
    return bins
