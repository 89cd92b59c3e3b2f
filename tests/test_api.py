import pickle
import subprocess
import sys
import tomllib

import pytest
from datasets import Dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import ROOT, documents, write_jsonl
from tests.support.tokenizers import load

TEXTS = documents(0, 2500, words=5)


def test_from_a_dataset(tiny):
    dataset = Dataset.from_dict({"id": range(2502), "body": [*TEXTS, None, ""]}).shuffle(seed=0)
    store = lazy.tokenize(dataset, tiny, text_column="body", piece_size=1000, num_proc=2)
    assert store.report.jobs == 3 and store.report.documents_dropped == {"blank": 1, "null": 1}
    assert oracle.rows(lazy.blocks(store, 32)) == oracle.blocks(tiny, list(dataset["body"]), 32)


def test_from_a_saved_dataset(tiny, tmp_path):
    Dataset.from_dict({"text": TEXTS}).save_to_disk(tmp_path / "saved")
    assert oracle.rows(lazy.lines(lazy.tokenize(tmp_path / "saved", tiny), 9)) == oracle.lines(tiny, TEXTS, 9)


def test_a_dataset_is_known_by_its_text_not_its_fingerprint(tiny):
    first, second, again = (Dataset.from_dict({"text": texts}) for texts in (["ab", "c"], ["a", "bc"], ["ab", "c"]))
    second._fingerprint = first._fingerprint
    assert [lazy.tokenize(each, tiny).report.jobs_run for each in (first, second, again)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (Dataset.from_dict({"body": ["a"]}), "columns: 'body'"),
        (Dataset.from_dict({"text": [1]}), "holds int64, not strings"),
        (Dataset.from_dict({"text": ["a"]}).with_transform(dict), "transform"),
        (Dataset.from_dict({"text": ["a"]}).select([]), "no document"),
        (Dataset.from_dict({"text": ["a", "b"]}).train_test_split(1), "One split is tokenized at a time"),
    ],
)
def test_a_dataset_that_cannot_be_read(tiny, dataset, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.tokenize(dataset, tiny)


def test_a_python_tokenizer_runs_in_processes(tmp_path):
    tokenizer = load("python")
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tokenizer, piece_size=20_000)
    assert oracle.rows(lazy.lines(store, 20)) == oracle.lines(tokenizer, TEXTS, 20)
    assert "ByT5Tokenizer tokenizes in Python" in str(store.report)


def test_a_store_pickles_as_its_path(tiny, tmp_path):
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny)
    data = pickle.dumps(store)
    assert len(data) < 500 and oracle.rows(lazy.lines(pickle.loads(data), 9)) == oracle.lines(tiny, TEXTS, 9)


def test_importing_is_light():
    code = "import sys, hf_lazydata; print([name for name in ('torch', 'transformers') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_every_package_is_shipped():
    shipped = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        file.parent.relative_to(ROOT)
        for top in ("hf_lazydata", "builders")
        for file in (ROOT / top).rglob("__init__.py")
    ]
    assert sorted(shipped) == sorted(
        ".".join(["hf_lazydata", *path.parts[path.parts[0] == "hf_lazydata" :]]) for path in found
    )
