"""The fast engine for WordPiece: nanotoken, an optional dependency. It refuses what it cannot do exactly."""

import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.engines.config import Unsupported
from hf_lazydata.engines.instances import Instances


class Nanotoken:
    name = "nanotoken"

    def __init__(self, config: str, threads: int) -> None:
        try:
            from nanotoken import WordPieceTokenizer
        except ImportError:
            raise Unsupported("the fast engine for WordPiece is not installed: pip install nanotoken==0.1.0") from None
        try:
            self._instances = Instances(lambda: WordPieceTokenizer.from_json(config), threads)
        except ValueError as error:
            raise Unsupported(f"nanotoken refuses it: {error}") from error

    def encode(self, texts: pa.Array) -> tuple[Ragged, Array]:
        documents = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False).tolist()
        ids = self._instances.run(lambda each: each.encode_batch(documents, add_special_tokens=False, parallel=False))
        return Ragged(*ids), np.empty(0, np.int64)
