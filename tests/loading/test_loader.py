import json
import random
import threading
import time
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
import torch
from datasets import Dataset, concatenate_datasets

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import DATA, documents, write_jsonl


def numbers(count):
    return Dataset.from_dict({"n": range(count)})


def order(loader):
    return [batch["n"].tolist() for batch in loader]


def test_in_order_and_shuffled():
    assert order(lazy.Loader(numbers(7), 3, shuffle=False)) == [[0, 1, 2], [3, 4, 5], [6]]
    assert order(lazy.Loader(numbers(7), 3, shuffle=False, drop_last=True)) == [[0, 1, 2], [3, 4, 5]]
    loader = lazy.Loader(numbers(17), 17)
    first = order(loader)
    assert sorted(first[0]) == [*range(17)] != first[0] and order(loader) == first
    loader.set_epoch(1)
    assert len({str(each) for each in (first, order(loader), order(lazy.Loader(numbers(17), 17, seed=1)))}) == 3


@pytest.mark.parametrize("seed", range(25))
def test_ranks_share_one_order_and_resume_on_any_layout(seed):
    rng = random.Random(seed)
    data = numbers(rng.randint(20, 90))
    whole = lazy.Loader(data, len(data), seed=seed)
    whole.set_epoch(2)

    def ranks(state=None):
        size, world = rng.randint(2, 5), rng.randint(1, 4)
        threads = {"threads": rng.randint(0, 4), "prefetch": rng.randint(1, 9)}
        loaders = [lazy.Loader(data, size, seed=seed, rank=r, world_size=world, **threads) for r in range(world)]
        for loader in loaders:
            if state:
                loader.load_state_dict(json.loads(json.dumps(state)))
            loader.set_epoch(2)
        return loaders

    def joined(orders):
        return [n for step in zip(*orders, strict=True) for batch in step for n in batch]

    before = ranks()
    orders = [order(loader) for loader in before]
    assert joined(orders) == order(whole)[0]
    assert all(len(each) == len(before[0]) and all(each) for each in orders)
    steps = rng.randint(0, len(before[0]))
    consumed = joined([order(islice(loader, steps)) for loader in before])
    assert all(loader.state_dict() == before[0].state_dict() for loader in before)
    assert consumed + joined([order(loader) for loader in ranks(before[0].state_dict())]) == order(whole)[0]


def test_a_state_from_elsewhere_is_refused():
    data = Dataset.from_dict({"input_ids": [[n, n] for n in range(50)], "name": [*map(str, range(50))]})
    state = lazy.Loader(data, 4).state_dict()
    assert len(json.dumps(state)) < 300
    lazy.Loader(concatenate_datasets([data.select(range(9)), data.select(range(9, 50))]), 8).load_state_dict(state)
    edited = data.map(lambda row: {"input_ids": [n + (n == 31) for n in row["input_ids"]]})
    for other in (edited, data.shuffle(seed=0), data.select(range(49))):
        with pytest.raises(ValueError, match="from other data"):
            lazy.Loader(other, 4).load_state_dict(state)
    with pytest.raises(ValueError, match="seed=0, not 1"):
        lazy.Loader(data, 4, seed=1).load_state_dict(state)


def test_our_blocks(tmp_path, tiny):
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", documents(0, 200)), tiny, max_shard_size=3000)
    dataset = lazy.blocks(store, 16).shuffle(seed=1).select(range(5, 105))
    batches = list(lazy.Loader(dataset, 10, shuffle=False, tensors="torch"))
    assert [row for batch in batches for row in batch["input_ids"].tolist()] == oracle.rows(dataset)
    first = batches[0]
    assert list(first) == ["input_ids", "labels"] and first["input_ids"].dtype == torch.int64
    first["labels"][:] = -100
    assert first["input_ids"].min() >= 0


def test_ragged_rows_are_padded():
    data = Dataset.from_dict({"input_ids": [[1, 2, 3], [4], []], "weight": [0.5, 1, 2], "name": ["a", "b", "c"]})
    (batch,) = lazy.Loader(data, 3, shuffle=False, pad_id=9)
    assert {name: value.tolist() for name, value in batch.items()} == {
        "input_ids": [[1, 2, 3], [4, 9, 9], [9, 9, 9]],
        "attention_mask": [[1, 1, 1], [1, 0, 0], [0, 0, 0]],
        "labels": [[1, 2, 3], [4, -100, -100], [-100] * 3],
        "weight": [0.5, 1, 2],
        "name": ["a", "b", "c"],
    }
    loader = lazy.Loader(data, 3, shuffle=False, max_len=1, time_major=True, labels=False, transform=dict.items)
    found = {name: value.tolist() for name, value in next(iter(loader))}
    assert (loader.skipped, found["input_ids"], found["name"]) == (1, [[4, 0]], ["b", "c"]) and "labels" not in found


def test_stores():
    ids = lazy.open_store(DATA / "megatron/uint16")[::-1]
    (batch,) = lazy.Loader(ids, 3, shuffle=False)
    assert batch["input_ids"].tolist() == [[40000, 50256, 0, 0], [65499, 0, 50256, 0], [464, 3797, 3332, 50256]]
    texts = lazy.open_store(DATA / "glm_lazy/strings.lazy")
    assert [text for batch in lazy.Loader(texts, 2, shuffle=False) for text in batch["text"]] == list(texts)
    mapped = lazy.open_store(DATA / "glm_lazy/strings.lazy", map_fn=lambda text: [*text.encode()[:2]])
    assert next(iter(lazy.Loader(mapped, 3, shuffle=False)))["labels"].tolist() == [[84, 104], [67, 114], [-100, -100]]


def loader_threads():
    return [thread for thread in threading.enumerate() if "loader" in thread.name]


@pytest.mark.parametrize("threads", [0, 1, 4])
def test_a_producers_exception_arrives_in_its_turn(threads):
    seen = []
    with pytest.raises(ZeroDivisionError):
        for batch in lazy.Loader(
            numbers(99), 1, shuffle=False, threads=threads, transform=lambda b: 1 / int(7 - b["n"][0])
        ):
            seen.append(batch)
    assert len(seen) == 7 and not loader_threads()


def test_the_queue_is_bounded_and_leaving_stops_the_threads():
    made = []
    for _ in lazy.Loader(numbers(9999), 1, threads=3, prefetch=8, transform=made.append):
        time.sleep(0.2)
        assert 4 <= len(made) <= 9 and loader_threads()
        break
    assert not loader_threads()


def test_slow_threads_do_not_change_the_order():
    def slowly(batch):
        time.sleep(random.random() / 300)
        return batch

    assert order(lazy.Loader(numbers(200), 2, threads=4, transform=slowly)) == order(
        lazy.Loader(numbers(200), 2, threads=0)
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (numbers(0), {}, "no rows"),
        (numbers(3), {"drop_last": True}, "do not fill one step"),
        (numbers(3), {"rank": 2, "world_size": 2}, "rank must be at most 1"),
        (numbers(3), {"shufle": True}, "Did you mean 'shuffle'"),
        (Dataset.from_dict({"x": [[1, 2]]}), {"max_len": 1}, "the shortest has 2"),
        (Dataset.from_dict({"x": [[1, None]]}), {}, "missing values"),
        (np.zeros(3), {}, "not from a ndarray"),
    ],
)
def test_what_cannot_work_is_refused_at_once(data, options, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.Loader(data, 4, **options)


def test_a_dropped_iterator_keeps_the_loaded_position():
    loader = lazy.Loader(numbers(4), 1, shuffle=False)
    loader.load_state_dict({**loader.state_dict(), "position": 2})
    iter(loader)
    assert order(loader) == [[2], [3]]


def test_columns_that_share_a_buffer_stay_apart():
    flat, offsets = pa.array(np.arange(9)), pa.array([0, 4, 8], pa.int32())
    columns = {"input_ids": flat[:-1], "labels": flat[1:]}
    data = Dataset.from_dict({name: pa.ListArray.from_arrays(offsets, ids) for name, ids in columns.items()})
    assert next(iter(lazy.Loader(data, 2, shuffle=False)))["labels"].tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]


def test_missing_values_that_were_filtered_out_do_no_harm():
    data = Dataset.from_dict({"n": [1, None, 3]}).filter(lambda row: row["n"] is not None)
    assert order(lazy.Loader(data, 2, shuffle=False)) == [[1, 3]]


def test_long_labels_count_as_length():
    data = Dataset.from_dict({"input_ids": [[1], [2]], "labels": [[1] * 9, [2]]})
    assert [batch["labels"].tolist() for batch in lazy.Loader(data, 2, max_len=4)] == [[[2]]]


def test_a_state_knows_every_text():
    texts = [str(n) for n in range(5000)]
    state = lazy.Loader(Dataset.from_dict({"text": texts}), 2).state_dict()
    texts[1] = "other"
    with pytest.raises(lazy.OptionError, match="other data"):
        lazy.Loader(Dataset.from_dict({"text": texts}), 2).load_state_dict(state)


@pytest.mark.parametrize("seed", range(8))
def test_ranks_share_out_a_full_last_bucket_batch(seed):
    data = Dataset.from_dict({"input_ids": [[n] * 8 for n in range(17)]})
    loaders = [lazy.Loader(data, max_tokens=64, seed=seed, rank=rank, world_size=2) for rank in range(2)]
    batches = [batch["input_ids"][:, 0].tolist() for loader in loaders for batch in loader]
    assert all(batches) and sorted(n for batch in batches for n in batch) == [*range(17)]
