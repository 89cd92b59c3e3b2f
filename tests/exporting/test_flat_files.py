"""Megatron and GLM exports."""

import pickle
import warnings

import numpy as np
import pytest
from datasets import Dataset

import hf_lazydata as lazy
from hf_lazydata.io import atomic
from tests.support import oracle
from tests.support.command import command
from tests.support.texts import DATA, documents, write, write_jsonl

with warnings.catch_warnings(action="ignore"):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

TEXTS = [*documents(0, 100), " ".join(documents(1, 200))]


def ids(*rows, **others):
    return Dataset.from_dict({"input_ids": rows, **others})


def by_megatron(prefix):
    data = IndexedDataset(str(prefix))
    assert data.document_indices.tolist() == list(range(len(data) + 1))
    return [data[index].tolist() for index in range(len(data))], data[0].dtype


def by_glm(folder, field, dtype):
    lengths = pickle.loads((folder / f"{field}.len.pkl").read_bytes())
    assert {type(length) for length in lengths} == {int}
    return [each.tolist() for each in np.split(np.fromfile(folder / field, dtype), np.cumsum(lengths)[:-1])]


def test_documents_and_blocks(tiny, tmp_path):
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny, max_shard_size=4000)
    whole = [oracle.blocks(tiny, [text], 10**6, drop_last=False)[0] for text in TEXTS]
    for data, expected in ((store, whole), (lazy.blocks(store, 32), oracle.blocks(tiny, TEXTS, 32))):
        lazy.export(data, tmp_path / "out/wiki.en", True, format="megatron")
        lazy.export(data, tmp_path / "wiki.lazy", True, format="glm")
        assert by_megatron(tmp_path / "out/wiki.en") == (expected, np.uint16)
        assert by_glm(tmp_path / "wiki.lazy", "text", np.int32) == expected
        assert by_glm(tmp_path / "wiki.lazy", "prompt", np.int32) == [[]] * len(expected)
        assert [row.tolist() for row in lazy.open_store(tmp_path / "wiki.lazy", dtype="int32")] == expected


def test_glm_text_equals_what_glm_wrote(tmp_path):
    lazy.export(lazy.open_store(DATA / "glm_lazy/strings.lazy"), tmp_path / "a.lazy", format="glm")
    assert by_glm(tmp_path / "a.lazy", "text", np.uint8) == by_glm(DATA / "glm_lazy/strings.lazy", "text", np.uint8)


@pytest.mark.parametrize("format", ["megatron", "glm"])
@pytest.mark.parametrize(
    ("data", "dtype", "message"),
    [
        (ids([1], [2, 70_000]), "uint16", "Row 1 has the id 70000, which does not fit uint16"),
        (ids([-1]), np.uint16, "does not fit"),
        (ids([2**31]), None, "does not fit int32"),
        (ids([1]), "float32", "is one of"),
        (ids([1, 2], labels=[[-100, 2]]), None, "would lose"),
        (ids([1], None), None, "no value missing"),
        (ids([0.5]), None, "integers"),
        (ids([1]).select([]), None, "nothing to export"),
        ({"train": ids([1]), "test": ids([1])}, None, "one split"),
    ],
)
def test_what_does_not_fit_is_an_error_and_the_old_export_stays(tmp_path, format, data, dtype, message):
    lazy.export(ids([7, 70_000]), tmp_path / "out", format=format)
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.export(data, tmp_path / "out", True, format=format, dtype=dtype)
    assert lazy.open_store(tmp_path / "out", dtype="int32")[0].tolist() == [7, 70_000]


def test_a_failure_between_the_two_files_puts_both_back(tmp_path, monkeypatch):
    lazy.export(ids([1, 2]), tmp_path / "a", format="megatron")
    place = atomic.put_file
    monkeypatch.setattr(
        atomic, "put_file", lambda target, staged: 1 / 0 if staged.name == "1" else place(target, staged)
    )
    with pytest.raises(ZeroDivisionError):
        lazy.export(ids([3], [4, 5]), tmp_path / "a", True, format="megatron")
    assert by_megatron(tmp_path / "a") == ([[1, 2]], np.int32)


def test_verify(tmp_path, capsys):
    lazy.export(ids([1, 2]), tmp_path / "a", format="megatron")
    assert command(capsys, "verify", tmp_path / "a") == (0, "2 files, 0 changed\n")


def test_files_of_others_are_not_replaced(tmp_path):
    write(tmp_path / "a.bin", "mine")
    with pytest.raises(FileExistsError, match=r"a\.bin"):
        lazy.export(ids([1]), tmp_path / "a", True, format="megatron")


def test_in_a_bucket(s3, tmp_path):
    lazy.export(ids([1, 2], [3]), f"{s3.bucket}/a", format="megatron", storage_options=s3.options)
    with pytest.raises(FileExistsError, match="new path"):
        lazy.export(ids([4]), f"{s3.bucket}/a", True, format="megatron", storage_options=s3.options)
    for name in ("a.bin", "a.idx"):
        s3.fs.get_file(f"{s3.bucket}/{name}", tmp_path / name)
    assert by_megatron(tmp_path / "a")[0] == [[1, 2], [3]]
