"""What a released version stored opens whole, traces and resumes, and is not made again."""

import json
import pickle
import shutil
from pathlib import Path

import datasets
import pytest
from transformers import AutoTokenizer

import hf_lazydata as lazy
from tests.released import samples
from tests.support import oracle
from tests.support.command import command
from tests.support.processes import wait_for_flushing
from tests.support.texts import DATA

FOLDER = DATA / "released/1"
KNOWN = json.loads((FOLDER / "known.json").read_text())


@pytest.fixture(autouse=True)
def copied(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def jobs():
    return sorted(path.name for path in Path("cache/hf_lazydata/jobs").iterdir())


def figures(seen):
    """Later releases may tell more."""
    both = seen if isinstance(seen, dict) else seen.to_dict()
    return {name: value for name, value in (both["report"] | both["summary"]).items() if name != "jobs_run"}


def assert_as_known(data, known):
    seen = lazy.inspect(data)
    assert {name: figures(seen)[name] for name in figures(known)} == figures(known)
    assert samples.traces(seen, len(known["rows"])) == known["traces"]


def columns(dataset, known):
    """As they are stored, without the padding that a dataset now adds to packed rows."""
    chosen = dataset.select_columns(list(known["rows"][0]))
    return chosen.data.stored().to_pylist() if hasattr(chosen.data, "stored") else chosen.to_list()


def test_the_samples_hold_the_tokenizers_ids():
    lines = Path("input/corpus.jsonl").read_text().splitlines()
    texts = [json.loads(line)["text"] for line in lines if line != "{broken"]
    expected = oracle.blocks(AutoTokenizer.from_pretrained("input/tokenizer"), texts, 64)
    assert [row["input_ids"] for row in KNOWN["rows"]["blocks"]["rows"]] == expected


@pytest.mark.parametrize("name", KNOWN["stores"])
def test_a_store_opens_without_its_input(name):
    shutil.rmtree("input")
    known = KNOWN["stores"][name]
    store = pickle.loads(pickle.dumps(lazy.open_store(known["path"])))
    assert [ids.tolist() for ids in store] == known["rows"]
    assert_as_known(store, known)


@pytest.mark.parametrize("name", KNOWN["rows"])
def test_rows_open_and_are_not_written_again(name):
    before, known = jobs(), KNOWN["rows"][name]
    dataset = samples.rows_of(name, lazy.open_store(KNOWN["stores"][samples.ROWS[name][0]]["path"]))
    assert columns(dataset, known) == known["rows"] and jobs() == before
    assert dataset._fingerprint != known["fingerprint"]  # what .map made of two-byte ids may be wrong
    assert_as_known(dataset, known)
    if name not in ("blocks", "one document"):  # views have no folder of their own
        assert_as_known(known["path"], known)


@pytest.mark.parametrize("name", [name for name in KNOWN["stores"] if name != "chats"])  # their masks were mended
def test_the_same_input_is_not_tokenized_again(name):
    store = samples.tokenized(name)
    assert store.report.jobs_run == 0 and store.path == Path(KNOWN["stores"][name]["path"]).absolute()


def test_an_unfinished_build_resumes():
    known = KNOWN["stores"]["divided"]
    last = json.loads(Path(known["path"], "jobs.json").read_text())[-1]
    wait_for_flushing()
    shutil.rmtree(f"cache/hf_lazydata/jobs/{last}")
    Path(known["path"], "manifest.json").unlink()
    store = samples.tokenized("divided")
    assert store.report.jobs_run == 1 and [ids.tolist() for ids in store] == known["rows"]
    assert samples.traces(lazy.inspect(store), len(store)) == known["traces"]


def test_the_cache_is_verified_listed_and_kept(capsys):
    before = jobs()
    assert command(capsys, "verify")[0] == 0
    assert "unfinished" not in command(capsys, "cache", "list")[1]
    assert "Freed 0.0 MB" in command(capsys, "cache", "prune")[1] and jobs() == before


def test_a_builders_cache():
    known = KNOWN["builder"]
    assert list(lazy.open_store(known["path"], field="text")) == [row["text"] for row in known["rows"]]
    assert samples.counting().to_list() == known["rows"]


def test_a_bucket(s3):
    s3.fs.put("bucket/hf_lazydata", f"{s3.bucket}/hf_lazydata", recursive=True)
    known = KNOWN["stores"]["divided"]
    store = lazy.open_store(f"{s3.bucket}/{KNOWN['bucket']}", storage_options=s3.options, cache_dir="elsewhere")
    assert [ids.tolist() for ids in store] == known["rows"]
    assert_as_known(store, known)
    assert oracle.rows(lazy.blocks(store, 64, streaming=True)) == oracle.rows(KNOWN["rows"]["blocks"]["rows"])
    assert samples.tokenized("divided", s3.bucket, storage_options=s3.options).report.jobs_run == 0


def test_a_written_store(capsys):
    assert list(lazy.open_store("notes", field="text")) == ["one", "zwölf"]
    assert [ids.tolist() for ids in lazy.open_store("notes")] == [[1, 2, 3], []]
    assert command(capsys, "verify", "notes")[0] == 0
    lazy.write_store("notes", ["new"], overwrite=True)
    assert list(lazy.open_store("notes")) == ["new"]


@pytest.mark.parametrize("name", KNOWN["pairs"])
def test_a_parallel_corpus(name):
    known = KNOWN["pairs"][name]
    corpus = lazy.ParallelCorpus(known["path"])
    assert corpus.as_dataset().to_list() == known["rows"]
    assert_as_known(corpus, known)


def test_a_parallel_corpus_is_kept_while_it_is_current():
    stamp = Path("pairs/manifest.json").stat().st_ino
    lazy.prepare_parallel("pairs", **samples.PAIRS)
    assert Path("pairs/manifest.json").stat().st_ino == stamp
    assert len(lazy.prepare_parallel("pairs", **samples.PAIRS | {"max_seq_len": 50})) == 11
    before = jobs()
    cached = lazy.prepare_parallel(None, **samples.PAIRS | {"max_seq_len": 20}, tokenizer="input/tokenizer")
    assert cached.path.name in KNOWN["pairs"]["cached"]["path"] and jobs() == before


@pytest.mark.parametrize(
    ("path", "split", "name"),
    [("arrow", "train", "blocks"), ("arrow", "validation", "held out"), ("parquet", "train", "packed chats")],
)
def test_an_export_of_rows(capsys, path, split, name):
    known, path = KNOWN["rows"][name], f"exports/{path}"
    assert datasets.load_dataset(path, split=split).to_list() == known["rows"]
    assert samples.traces(lazy.inspect(path, split=split), len(known["rows"])) == known["traces"]
    assert command(capsys, "verify", path)[0] == 0
    lazy.export(datasets.Dataset.from_dict({"input_ids": [[1]]}), path, overwrite=True)
    assert datasets.load_dataset(path)["train"].to_list() == [{"input_ids": [1]}]


@pytest.mark.parametrize(("path", "options"), [("megatron/corpus", {}), ("glm.lazy", {"dtype": "int32"})])
def test_a_flat_export(capsys, path, options):
    store = lazy.open_store(f"exports/{path}", **options)
    assert [ids.tolist() for ids in store] == KNOWN["stores"]["divided"]["rows"]
    assert command(capsys, "verify", f"exports/{path}")[0] == 0


@pytest.mark.parametrize("name", KNOWN["loaders"])
def test_a_loader_resumes(name):
    loader = samples.loaders(lambda store: lazy.open_store(KNOWN["stores"][store]["path"]))[name]
    loader.load_state_dict(KNOWN["loaders"][name]["state"])
    assert [*map(samples.ids_of, loader)] == KNOWN["loaders"][name]["rest"] != []


def test_rows_of_folders_keep_their_keys():
    assert lazy.lines(lazy.open_store("notes"), 2).data.source.fingerprint[:16] == "e7f51eff878020b9"
    assert lazy.ParallelCorpus("pairs").as_dataset().data.source.fingerprint[:16] == "f0a12083e2ef1965"


def test_the_command_takes_a_dtype(capsys):
    assert "8 read = 8 kept" in command(capsys, "inspect", "exports/glm.lazy", "--dtype", "int32")[1]
    command(capsys, "export", KNOWN["stores"]["divided"]["path"], "wide", "--format", "megatron", "--dtype", "int64")
    assert lazy.open_store("wide").dtype == "int64"


def test_an_export_of_some_pairs_counts_those():
    lazy.export(lazy.ParallelCorpus("pairs").as_dataset().select([0, 1]), "some")
    assert lazy.inspect("some").tokens_kept == sum(len(row["input_ids"]) for row in KNOWN["pairs"]["words"]["rows"][:2])
