"""Contenders that read stored tokens: shuffled batches, and single documents."""

import os
import pickle
import struct
from itertools import islice

import datasets
import numpy as np

import hf_lazydata as lazy
from benchmarks.lm import BLOCK, GPT2

BATCHES, BATCH_SIZE, READS = 4000, 32, 100_000


def _blocks(case):
    """As many rows as one pass takes, so that every contender sees the same ones."""
    return lazy.blocks(lazy.tokenize(case["path"], GPT2), BLOCK).select(range(BATCHES * BATCH_SIZE))


def _as_stock(dataset, scratch):
    dataset.save_to_disk(f"{scratch}/stock")
    os.sync()
    return datasets.load_from_disk(f"{scratch}/stock")


def _pass_over(batches):
    """An untimed pass first, so that the pages are mapped for all alike."""

    def digest(_):
        return sum(int(batch["input_ids"].sum()) for batch in batches())

    digest(None)
    return lambda: sum(1 for _ in batches()), digest


def ours(case, scratch):
    loader = lazy.Loader(_blocks(case), BATCH_SIZE, tensors="torch", threads=case.get("threads"))
    return _pass_over(lambda: loader)


def bare(case, scratch):
    flat = np.concatenate([chunk.flatten().to_numpy() for chunk in _blocks(case).data.column("input_ids").chunks])
    rows = flat.reshape(-1, BLOCK)
    order = np.random.default_rng(0).permutation(len(rows)).reshape(-1, BATCH_SIZE)

    def batch(ids):
        return {name: ids.astype(np.int64) for name in case.get("columns", ["input_ids"])}

    return _pass_over(lambda: (batch(rows[indices]) for indices in order))


def stock(case, scratch):
    """With the Arrow format, a batch is fetched and converted in one call."""
    import torch
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    dataset = _as_stock(_blocks(case), scratch).with_format(case["way"])

    def convert(table):
        flat = {name: table[name].combine_chunks().flatten().to_numpy() for name in table.column_names}
        return {name: torch.from_numpy(ids.reshape(-1, BLOCK).astype(np.int64)) for name, ids in flat.items()}

    sampler = BatchSampler(RandomSampler(dataset), BATCH_SIZE, drop_last=False)
    workers = {"num_workers": case["workers"], "persistent_workers": case["workers"] > 0}
    loader = DataLoader(
        dataset, batch_size=None, sampler=sampler, collate_fn=convert if case["way"] == "arrow" else dict, **workers
    )
    return _pass_over(lambda: loader)


def _reading(data, first_id):
    indices = np.random.default_rng(0).integers(len(data), size=READS).tolist()
    return lambda: [None for index in indices if data[index] is None], lambda _: [
        first_id(data[i]) for i in indices[:999]
    ]


def store_reads(case, scratch):
    return _reading(lazy.tokenize(case["path"], GPT2), lambda ids: int(ids[0]))


def dataset_reads(case, scratch):
    dataset = _as_stock(lazy.lines(lazy.tokenize(case["path"], GPT2), BLOCK), scratch).with_format(case["way"])
    if case["way"] == "arrow":
        return _reading(dataset, lambda row: row["input_ids"][0][0].as_py())
    return _reading(dataset, lambda row: int(row["input_ids"][0]))


def opening(case, scratch):
    count, length = 100_000_000, 300
    if case["kind"] == "GLM":
        path, data, options = scratch, f"{scratch}/text", {"dtype": "uint16"}
        with open(f"{data}.len.pkl", "wb") as file:
            pickle.dump([length] * count, file)
    else:
        path, data, options = f"{scratch}/a", f"{scratch}/a.bin", {}
        with open(f"{path}.idx", "wb") as file:
            file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, count, 2))
            for array in (np.full(count, length, np.int32), np.arange(count) * length * 2, np.array([0, count])):
                array.tofile(file)
    with open(data, "wb") as file:
        file.truncate(count * length * 2)
    return lambda: lazy.open_store(path, **options), lambda store: [*map(len, islice(store, 3))]
