"""Streams over shards, workers and ranks."""

from itertools import islice

import pytest
from datasets import load_dataset
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import documents, write_jsonl

TEXTS = documents(0, 300)


def test_files_are_shards_that_shuffle_and_spread_over_workers(tmp_path, tiny):
    texts = [[f"{number} {text}" for text in TEXTS] for number in range(4)]
    files = [write_jsonl(tmp_path / f"{number}.jsonl", each) for number, each in enumerate(texts)]
    options = {"data_files": files, "tokenizer": tiny, "block_size": 16, "split": "train", "streaming": True}
    lines, flat = load_dataset("lm_lines", **options), [text for each in texts for text in each]
    assert oracle.rows(load_dataset("lm_blocks", **options)) == oracle.blocks(tiny, flat, 16) and lines.num_shards == 4
    firsts = {row["input_ids"][1] for seed in range(6) for row in lines.shuffle(seed, buffer_size=10).take(5)}
    assert len(firsts) > 2
    assert sorted(oracle.rows(DataLoader(lines, None, num_workers=2))) == sorted(oracle.lines(tiny, flat, 16))


@pytest.mark.parametrize(("ranks", "workers", "batch_size"), [(2, 0, 1), (3, 0, 7), (2, 2, 5), (5, 0, 64)])
@pytest.mark.parametrize("make", [lazy.blocks, lazy.lines])
def test_ranks_get_equally_many_steps(tmp_path, tiny, make, ranks, workers, batch_size):
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny, max_shard_size=5000, piece_size=9000)
    stream, rows = make(store, 16, streaming=True).shuffle(0, buffer_size=20), oracle.rows(make(store, 16))
    shares = [split_dataset_by_node(stream, rank, ranks) for rank in range(ranks)]
    steps = [list(DataLoader(each, batch_size, num_workers=workers, collate_fn=oracle.rows)) for each in shares]
    seen = [tuple(row) for each in steps for batch in each for row in batch]
    assert len(set(map(len, steps))) == 1 and set(seen) == set(map(tuple, rows)) and len(seen) < len(rows) + ranks


def test_the_loader_on_a_store_ten_times_its_cache(s3, tmp_path, tiny, cache):
    texts, remote = documents(1, 4000), {"storage_options": s3.options}
    built = lazy.tokenize(
        write_jsonl(tmp_path / "a.jsonl", texts), tiny, cache_dir=s3.bucket, max_shard_size=4000, **remote
    )
    store = lazy.open_store(str(built.path), shard_cache_size=sum(built.shard_bytes) // 10, **remote)
    stream, rows = lazy.blocks(store, 32, streaming=True), oracle.blocks(tiny, texts, 32)

    def rows_of(batches):
        return [row for batch in batches for row in batch["input_ids"].tolist()]

    s3.requests.clear()
    whole = rows_of(lazy.Loader(stream, 8))
    assert sorted(whole) == sorted(rows)
    # A block that runs on into a shard that is not here reads only that shard's first batch.
    fetches = [
        each for each in s3.asked("GET", r"\.arrow") if each[2] in {f"bytes=0-{n - 1}" for n in store.shard_bytes}
    ]
    assert len(store.shards) > 60 and len(store.shards) <= len(fetches) < 1.1 * len(store.shards)
    places = sorted(rows.index(row) for row in whole[:64])
    assert places[-1] - places[0] > 3 * len(rows) / len(store.shards)  # a few steps span several shards

    first = lazy.Loader(stream, 4, rank=1, world_size=2)
    assert len(rows_of(islice(first, 100))) == 400
    resumed = [lazy.Loader(stream, 2, rank=rank, world_size=4) for rank in range(4)]
    for each in resumed:
        each.load_state_dict(first.state_dict())
    steps = zip(*(list(islice(each, 20)) for each in resumed), strict=True)
    assert [row for step in steps for row in rows_of(step)] == whole[800:960]
