"""gigatoken, behind its guards. Once started, it is faster than the word engine on the patterns that it follows."""

import os
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.machine import cores
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.engines.bpe_guards import Guarded, guard
from hf_lazydata.engines.config import Config, Unsupported
from hf_lazydata.engines.instances import Instances
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.engines.unicode import CodePoints
from hf_lazydata.io.kept import kept
from hf_lazydata.kernels.native import source_key

# Its own thread pool would hang in a forked process.
_is_forked: list[bool] = []
os.register_at_fork(after_in_child=lambda: _is_forked.append(True))


class Gigatoken:
    name = "gigatoken"

    def __init__(self, tokenizer: Snapshot, threads: int) -> None:
        def checked() -> bytes:
            return msgspec.msgpack.encode(guard(Config.parse(str(tokenizer.config))))

        data = kept(key_of("guarded", tokenizer.key, source_key(Path(__file__).parent)), checked)
        guarded = msgspec.msgpack.decode(data, type=Guarded)
        self._doubtful_ids = np.unique(np.array(guarded.doubtful_ids, np.uint32))
        self._code_points = CodePoints(guarded.doubtful_code_points)
        # One instance on its own threads starts sooner than one for each of ours, but takes every core.
        self._is_parallel = threads == cores() > 1 and not _is_forked
        import gigatoken

        try:
            make = partial(gigatoken.Tokenizer.from_json, guarded.config)
            self._instances = Instances(make, 1 if self._is_parallel else threads, threads)
        except (ValueError, RuntimeError) as error:
            raise Unsupported(f"gigatoken refuses it: {str(error).splitlines()[0][:200]}") from error

    def encode(self, texts: pa.Array) -> tuple[Ragged, Array]:
        import awkward as ak

        data = Ragged.from_binary(texts)
        layout = ak.contents.ListOffsetArray(ak.index.Index64(data.offsets), ak.contents.NumpyArray(data.values))
        is_parallel = self._is_parallel and not _is_forked
        encoded = self._instances.run(lambda engine: engine.encode_batch(ak.Array(layout), parallel=is_parallel)).layout
        ids = Ragged(encoded.content.data, encoded.offsets.data)
        doubtful = self._code_points.rows_with_any(data)
        if len(self._doubtful_ids):
            at = np.flatnonzero((ids.values >= self._doubtful_ids[0]) & (ids.values <= self._doubtful_ids[-1]))
            doubtful = np.union1d(doubtful, ids.rows_at(at[np.isin(ids.values[at], self._doubtful_ids)]))
        return ids, doubtful
