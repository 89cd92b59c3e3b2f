"""Whatever a stock dataset of the same rows gives, ours gives too."""

import pickle

import datasets
import numpy as np
import pytest

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import documents, write_jsonl

TEXTS = documents(0, 400)


def late_mask(row, index):
    return {"labels": [-100, *row["labels"][1:]] if index > 1000 else row["labels"]}


def pandas_mask(frame):
    return frame.assign(labels=[np.where(np.arange(len(each)) == 0, -100, each) for each in frame["labels"]])


def other():
    return datasets.Dataset.from_dict({"n": [1, 2]}).map(
        lambda row: {"input_ids": [row["n"], 70_000], "labels": [-100, 70_000]}, remove_columns="n"
    )


STEPS = {
    "-100 after the first thousand": lambda rows: rows.map(late_mask, with_indices=True),
    "-100 in pandas": lambda rows: rows.with_format("pandas").map(pandas_mask, batched=True).with_format(None),
    "two processes": lambda rows: rows.map(late_mask, with_indices=True, num_proc=2),
    "concatenate": lambda rows: datasets.concatenate_datasets([rows, other(), rows.select([5, 3])]),
    "interleave": lambda rows: datasets.interleave_datasets([other(), rows], stopping_strategy="all_exhausted"),
    "side by side": lambda rows: datasets.concatenate_datasets(
        [rows, rows.rename_column("labels", "x").select_columns("x")], axis=1
    ),
    "add a column": lambda rows: rows.add_column("n", range(len(rows))),
    "cast": lambda rows: rows.cast_column("input_ids", datasets.List(datasets.Value("int64"))),
    "filter and shuffle": lambda rows: rows.filter(lambda row: row["input_ids"][0] % 2).shuffle(0).flatten_indices(),
    "split": lambda rows: rows.train_test_split(0.1, seed=0)["test"],
    "stream": lambda rows: datasets.Dataset.from_list(list(rows.to_iterable_dataset(3))),
    "pandas": lambda rows: datasets.Dataset.from_pandas(rows.to_pandas()),
}


@pytest.mark.parametrize("step", STEPS)
def test_it_behaves_as_a_stock_dataset(tmp_path, tiny, step):
    ours, ids = (
        lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny), 8),
        oracle.blocks(tiny, TEXTS, 8),
    )
    stock = datasets.Dataset.from_dict({"input_ids": ids, "labels": ids})
    found, expected = STEPS[step](ours), STEPS[step](stock).to_list()
    assert len(ids) > 1100 and ours.features == stock.features
    assert found.to_list() == pickle.loads(pickle.dumps(found)).to_list() == expected
    found.save_to_disk(tmp_path / "saved")
    assert datasets.load_from_disk(tmp_path / "saved").to_list() == expected
