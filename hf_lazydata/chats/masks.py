"""Rendered chats to ids, and which of those lie in a reply.

The fast engines give no offsets. So each chat is also encoded in segments, cut at the edges of its replies: where those
add up to the ids of the whole, their lengths are the mask. Elsewhere the reference's offsets decide.
"""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.chats.replies import Spans
from hf_lazydata.engines.engine import Engine
from hf_lazydata.ragged import Array, Ragged, offsets_of


def _by_offsets(engine: Engine, text: str, spans: Spans) -> Array:
    """A token that reaches into a reply counts as part of it."""
    starts, ends = np.array(engine.offsets(text)).reshape(-1, 2).T
    edges = np.array(spans).reshape(-1, 2)
    return np.asarray(((ends[:, None] > edges[:, 0]) & (starts[:, None] < edges[:, 1])).any(axis=1))


def encode_chats(engine: Engine, texts: Sequence[str], spans: Sequence[Spans]) -> tuple[Ragged, Ragged, int]:
    """The ids, the mask, and how many chats needed the reference."""
    ids, redone = engine.encode(pa.array(texts, pa.large_string()))
    cuts = [[0, *chain.from_iterable(each), len(text)] for text, each in zip(texts, spans, strict=True)]
    segments = [text[start:stop] for text, each in zip(texts, cuts, strict=True) for start, stop in pairwise(each)]
    parts, _ = engine.encode(pa.array(segments, pa.large_string()))
    firsts = offsets_of([len(each) - 1 for each in cuts])
    is_reply = (np.arange(len(parts)) - firsts[:-1].repeat(np.diff(firsts))) % 2
    joined = Ragged(parts.values, parts.offsets[firsts])
    masks = Ragged(is_reply.astype(np.uint8).repeat(parts.lengths), joined.offsets)
    if len(others := np.flatnonzero(np.asarray(pc.not_equal(ids.to_binary(), joined.to_binary())))):
        exact = [_by_offsets(engine, texts[row], spans[row]).astype(np.uint8) for row in others.tolist()]
        masks = masks.replace(others, Ragged.from_arrays(exact, np.uint8))
    return ids, masks, max(redone, len(others))
