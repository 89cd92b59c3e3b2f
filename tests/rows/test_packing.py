import random

import numpy as np
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from hf_lazydata.rows.best_fit import best_fit
from tests.support import oracle
from tests.support.reports import balances
from tests.support.texts import documents, write_jsonl
from tests.support.tokenizers import BERT, load

TEXTS = [*documents(0, 150), "a literal </s> inside </s>", *documents(1, 2, words=2000)]


NAMES = ("input_ids", "labels", "position_ids")


@pytest.fixture
def store(tmp_path, tiny):
    return lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny, max_shard_size=2000, piece_size=6000)


def framed(tokenizer, texts):
    return [[*tokenizer(text)["input_ids"], tokenizer.eos_token_id] for text in texts]


def sequences(dataset):
    rows = map(oracle.unpadded, dataset)
    return [part.tolist() for row in rows for part in np.split(row["input_ids"], np.cumsum(row["seq_lengths"]))[:-1]]


@pytest.mark.parametrize("seed", range(20))
def test_best_fit_fills_as_the_obvious_one_does(seed):
    rng = random.Random(seed)
    capacity = rng.choice([1, 7, 64, 70_000])
    lengths = [rng.randint(1, rng.choice([capacity, capacity // 5 + 1])) for _ in range(rng.randint(1, 400))]
    fills = []
    for length in sorted(lengths, reverse=True):
        fitting = [index for index, fill in enumerate(fills) if fill + length <= capacity]
        if fitting:
            fills[max(fitting, key=fills.__getitem__)] += length
        else:
            fills.append(length)
    found = np.bincount(best_fit(np.array(lengths), capacity), lengths)
    assert sorted(found[found > 0]) == sorted(fills)


@pytest.mark.parametrize("size", [8, 100, 10**5])
def test_best_fit_keeps_documents_whole_and_loses_nothing(store, tiny, size):
    dataset, whole = lazy.blocks(store, size, packing="best_fit"), framed(tiny, TEXTS)
    parts = [ids[at : at + size] for ids in whole for at in range(0, len(ids), size)]
    # A lone token at a row's end looks like padding.
    assert sorted(ids for ids in sequences(dataset) if ids[1:]) == sorted(ids for ids in parts if ids[1:])
    assert lazy.inspect(dataset).tokens_kept == sum(map(len, parts))
    assert set(map(len, oracle.rows(dataset))) == {size}
    for row in dataset:
        assert row["position_ids"] == [at for length in row["seq_lengths"] for at in range(length)]
        assert all(label in (id if at else -100, -100) for id, label, at in zip(*map(row.get, NAMES), strict=True))
    assert (lazy.inspect(dataset).tokens_dropped, store.report.literal_eos) == ({}, 2)

    dataset = lazy.blocks(store, size, packing="best_fit", overflow="truncate", special_tokens="none")
    kept = [ids[1:-1][:size] for ids in whole]
    assert sorted(ids for ids in sequences(dataset) if ids[1:]) == sorted(ids for ids in kept if ids[1:])
    assert lazy.inspect(dataset).tokens_dropped.get("truncated", 0) == sum(len(ids[1:-1][size:]) for ids in whole)


def test_best_fit_wraps_each_sequence_for_bert(tmp_path):
    bert = load(BERT)
    dataset = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), bert), 32, packing="best_fit")
    texts = [oracle.ids(bert, text) for text in TEXTS]
    assert sorted(sequences(dataset)) == sorted(
        [101, *ids[at : at + 30], 102] for ids in texts for at in range(0, len(ids), 30)
    )
    balances(dataset)


@pytest.mark.parametrize("size", [5, 64, 3000])
@pytest.mark.parametrize("streaming", [False, True])
def test_plain_blocks_with_boundaries(tmp_path, tiny, size, streaming):
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny, max_shard_size=2000, streaming=streaming)
    owners = [index for index, ids in enumerate(framed(tiny, TEXTS)) for _ in ids]
    expected = [np.unique(owners[at : at + size], return_counts=True)[1].tolist() for at in range(0, len(owners), size)]
    expected[-1] += [padding] if (padding := size - sum(expected[-1])) else []
    assert [row["seq_lengths"] for row in lazy.blocks(store, size, seq_lengths=True, drop_last=False)] == expected
    wrapped = list(lazy.blocks(store, size, seq_lengths=True, special_tokens="block", drop_last=False))
    assert all(sum(row["seq_lengths"]) == len(row["input_ids"]) for row in wrapped)


@pytest.mark.parametrize(("size", "stride"), [(8, 1), (64, 63), (700, 256), (10**5, 5)])
def test_windows_score_each_token_once(store, tiny, size, stride):
    stream = [id for ids in framed(tiny, TEXTS) for id in ids]
    dataset = lazy.blocks(store, size, stride=stride)
    rows = dataset.to_list()
    assert [row["input_ids"] for row in rows] == [stream[at * stride : at * stride + size] for at in range(len(rows))]
    assert [id for row in rows for id in row["labels"][1:] if id != -100] == stream[1:]
    assert rows[-1]["labels"][-1] != -100
    balances(dataset)


def test_shuffling_documents(store, tiny):
    first, again, other = (
        lazy.blocks(store, 10**5, shuffle_seed=s, seq_lengths=True, drop_last=False) for s in (0, 0, 1)
    )
    assert sequences(first) == sequences(again) != sequences(other) != framed(tiny, TEXTS)
    assert sorted(sequences(first)) == sorted(framed(tiny, TEXTS))


def test_the_validation_split_stays_as_files_are_added(tmp_path, tiny):
    def split(files, **options):
        options |= {"tokenizer": tiny, "block_size": 10**5, "packing": "best_fit", "validation_fraction": 0.3}
        splits = load_dataset("lm_blocks", data_files=files, **options)
        assert balances(splits["train"]).documents_dropped == {"other_split": len(sequences(splits["validation"]))}
        return ({*map(tuple, sequences(splits[name]))} for name in ("train", "validation"))

    old, new = (
        write_jsonl(tmp_path / "b.jsonl", TEXTS),
        write_jsonl(tmp_path / "a.jsonl", documents(5, 99) + TEXTS[:20]),
    )
    (train, held), (more_train, more_held) = split([old]), split([new, old], max_shard_size=1000)
    assert train | held == {*map(tuple, framed(tiny, TEXTS))} and 25 < len(held) < 70
    assert train < more_train and held < more_held and not more_train & more_held


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 16}, "less than block_size"),
        ({"stride": 4, "packing": "best_fit"}, "Windows run across"),
        ({"overflow": "truncate"}, "needs packing"),
        ({"packing": "best_fit", "streaming": True}, "need all documents"),
        ({"validation_fraction": 1}, "between 0 and 1"),
        ({"validation_fraction": 1e-9}, "falls to validation"),
    ],
)
def test_options_that_cannot_work(tmp_path, tiny, options, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        load_dataset(
            "lm_blocks", data_files=write_jsonl(tmp_path / "a.jsonl", TEXTS), tokenizer=tiny, block_size=16, **options
        )
