"""The fast engine for byte-level and SentencePiece BPE: gigatoken, behind its guards."""

from functools import cache, partial

import awkward as ak
import gigatoken
import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.engines.bpe_guards import guard
from hf_lazydata.engines.config import Config, Unsupported
from hf_lazydata.engines.instances import Instances
from hf_lazydata.engines.unicode import CodePoints


class Gigatoken:
    name = "gigatoken"

    def __init__(self, config: Config, threads: int) -> None:
        guarded = guard(config)
        self._doubtful_ids = np.unique(np.array(guarded.doubtful_ids, np.uint32))
        self._code_points = CodePoints(guarded.doubtful_code_points)
        make = partial(gigatoken.Tokenizer.from_json, guarded.config)
        try:
            # Its SentencePiece BPE keeps nothing between calls, so one instance serves all threads.
            self._instances = Instances(cache(make) if config.model.byte_fallback else make, threads)
        except (ValueError, RuntimeError) as error:
            raise Unsupported(f"gigatoken refuses it: {str(error).splitlines()[0][:200]}") from error

    def encode(self, texts: pa.Array) -> tuple[Ragged, Array]:
        data = Ragged.from_binary(texts)
        layout = ak.contents.ListOffsetArray(ak.index.Index64(data.offsets), ak.contents.NumpyArray(data.values))
        # Its own thread pool would hang in a forked process.
        encoded = self._instances.run(lambda engine: engine.encode_batch(ak.Array(layout), parallel=False)).layout
        ids = Ragged(encoded.content.data, encoded.offsets.data)
        doubtful = self._code_points.rows_with_any(data)
        if len(self._doubtful_ids):
            at = np.flatnonzero((ids.values >= self._doubtful_ids[0]) & (ids.values <= self._doubtful_ids[-1]))
            doubtful = np.union1d(doubtful, ids.rows_at(at[np.isin(ids.values[at], self._doubtful_ids)]))
        return ids, doubtful
