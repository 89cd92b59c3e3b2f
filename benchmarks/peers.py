"""`.map` on Arrow batches, tuned by hand, with each of the fastest engines.

All make the rows of `lm_blocks` with `special_tokens="document"`, in the type of id that it stores. This module
does not import transformers, since tokenizers 1.0 runs in an environment without it.
"""

import json
import os
from functools import cache
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import xxhash

BLOCK = 1024


def stream_digest(batches, most_partial):
    """Of all ids in order, with the ends of documents. Each process of a peer may leave one row that is not full."""
    digest, partial = xxhash.xxh3_64(), 0
    for column in batches:
        digest.update(column.flatten().to_numpy().astype(np.int32))
        partial += np.count_nonzero(column.value_lengths().to_numpy() != BLOCK)
    return digest.hexdigest() if partial <= most_partial else "other rows"


def _gigatoken(case):
    import awkward as ak
    import gigatoken

    engine = cache(lambda: gigatoken.Tokenizer.from_json(Path(case["config"]).read_bytes()))

    def encode(texts):
        layout = engine().encode_batch(ak.from_arrow(texts.cast(pa.large_string())), parallel=case["parallel"]).layout
        return layout.content.data, layout.offsets.data

    return encode


def _nanotoken(case):
    from nanotoken import WordPieceTokenizer

    engine = cache(lambda: WordPieceTokenizer.from_json(Path(case["config"]).read_text()))
    options = {"add_special_tokens": False, "parallel": case["parallel"]}
    return lambda texts: engine().encode_batch(texts.cast(pa.binary()).to_pylist(), **options)


def _fastokens(case):
    import fastokens

    engine = cache(lambda: fastokens.Tokenizer.from_json_str(Path(case["config"]).read_text()))

    def encode(texts):
        ids, offsets = engine().encode_batch_flat(texts.to_pylist())
        return np.frombuffer(ids, np.uint32), np.frombuffer(offsets, np.uint64)

    return encode


def _tokenizers(case):
    """Release 1.0, or else the reference."""
    os.environ["TOKENIZERS_PARALLELISM"] = json.dumps(case["parallel"])
    from tokenizers import Tokenizer

    is_new = hasattr(Tokenizer, "compile")
    engine = cache(
        lambda: Tokenizer.from_file(case["config"]).compile() if is_new else Tokenizer.from_file(case["config"])
    )

    def encode(texts):
        batch = engine().encode_batch if is_new else engine().encode_batch_fast
        rows = batch(texts.to_pylist(), add_special_tokens=False)
        ids = [np.from_dlpack(row.ids_dlpack) if is_new else np.array(row.ids, np.uint32) for row in rows]
        return np.concatenate(ids), np.cumsum([0, *map(len, ids)])

    return encode


ENGINES = {"gigatoken": _gigatoken, "nanotoken": _nanotoken, "fastokens": _fastokens, "tokenizers": _tokenizers}


def mapped(case, scratch):
    encode, dtype, frame = ENGINES[case["engine"]](case), np.dtype(case["dtype"]), case["frame"]
    held = [np.empty(0, dtype)]

    def rows(table, indices, ends):
        ids, offsets = encode(table["text"].combine_chunks())
        offsets = np.asarray(offsets, np.int64)
        places = np.stack([offsets[:-1]] * (len(frame) - 1) + [offsets[1:]], axis=1).ravel()
        ids = np.insert(
            ids.astype(dtype, copy=False), [0] * len(held[0]) + places.tolist(), [*held[0], *frame * len(table)]
        )
        stop = len(ids) if indices[-1] in ends else len(ids) - len(ids) % BLOCK
        held[0], bounds = ids[stop:], np.append(np.arange(0, stop, BLOCK), stop).astype(np.int32)
        return pa.table({"input_ids": pa.ListArray.from_arrays(bounds, ids[:stop])})

    def run():
        texts = datasets.load_dataset("json", data_files=case["path"], split="train").with_format("arrow")
        ends = {len(texts) - 1, *[(len(texts) - 1) // 2] * (case["num_proc"] == 2)}
        options = {"with_indices": True, "fn_kwargs": {"ends": ends}, "num_proc": case["num_proc"]}
        return texts.map(rows, batched=True, remove_columns=["text"], new_fingerprint="peer", **options)

    return run, lambda dataset: stream_digest(dataset.data.column("input_ids").chunks, case["num_proc"] or 1)
