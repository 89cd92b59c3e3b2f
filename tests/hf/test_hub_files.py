"""Input from the Hub and exports to it, within its limits."""

import datasets
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import documents, jsonl, write, write_jsonl

TEXTS = documents(0, 1200, words=5)
ROOT = "hf://datasets/someone/poems"


def rows(files, tokenizer, **options):
    return oracle.rows(
        load_dataset("lm_lines", data_files=files, tokenizer=tokenizer, block_size=64, **options)["train"]
    )


@pytest.mark.parametrize("layout", ["data/{:04d}.jsonl", "{:04d}/a.jsonl"])
def test_many_files_take_few_calls(hub, tiny, layout):
    hub.push("someone/poems", files := {layout.format(at): jsonl([text]) for at, text in enumerate(TEXTS[:1100])})
    for given in ([f"{ROOT}/{name}" for name in files], f"{ROOT}/**/*.jsonl"):
        assert rows(given, tiny) == oracle.lines(tiny, TEXTS[:1100], 64)
    assert len(hub.calls) < 30


def test_it_waits_for_the_quota(hub, tiny, monkeypatch):
    monkeypatch.setattr("hf_lazydata.io.retrying.PAUSES", (0, 0))
    hub.push("someone/poems", {"a.jsonl": jsonl(TEXTS)})
    hub.quota, hub.window = 1, 1
    assert rows(f"{ROOT}/a.jsonl", tiny) == oracle.lines(tiny, TEXTS, 64) and hub.refused


def test_new_and_grown_files_in_one_process_and_no_byte_twice(hub, tiny, monkeypatch):
    monkeypatch.setattr("hf_lazydata.io.remote.REQUEST_BYTES", 20_000)
    for files in ({"a": TEXTS[:5]}, {"a": TEXTS * 20}, {"a": TEXTS[:7], "b": TEXTS[7:]}):
        hub.push("someone/poems", {f"{name}.jsonl": jsonl(each) for name, each in files.items()})
        hub.sent, texts = 0, [text for each in files.values() for text in each]
        assert rows(f"{ROOT}/*.jsonl", tiny) == oracle.lines(tiny, texts, 64)
        assert hub.sent < len(jsonl(texts)) + 40_000


@pytest.mark.parametrize("how", ["offline", "unreachable"])
def test_a_finished_cache_opens_without_the_hub(hub, tiny, monkeypatch, how):
    card = "---\nconfigs:\n- config_name: default\n  data_files: data/*\n---\n"
    commit = hub.push("someone/poems", {"README.md": card, "data/a.jsonl": jsonl(TEXTS)})
    ways = [(f"{ROOT}@{commit}/data/*", None), (f"{ROOT}/data/a.jsonl", None), (None, ROOT)]
    expected = [rows(files, tiny, data_dir=folder) for files, folder in ways]
    if how == "offline":
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("tests.support.hub._Handler.do_GET", lambda handler: None)
    assert [rows(files, tiny, data_dir=folder) for files, folder in ways] == expected
    assert expected == [oracle.lines(tiny, TEXTS, 64)] * 3


def test_a_resolve_url_gets_the_token(hub, tiny):
    hub.push("someone/poems", {"a b.jsonl": jsonl(TEXTS)})
    hub.token, url = "hf_secret", f"{hub.url}/datasets/someone/poems/resolve/main/a%20b.jsonl?download=true"
    with pytest.raises(lazy.LazyDataError, match="token="):
        rows(url, tiny)
    assert rows(url, tiny, token="hf_secret") == oracle.lines(tiny, TEXTS, 64)


def test_an_export_is_one_commit(hub, tiny, tmp_path):
    hub.push("someone/poems", {"notes.txt": "mine"})
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny)
    for commits, size in enumerate((8, 16), 1):
        lazy.export(blocks := lazy.blocks(store, size), ROOT, overwrite=True, max_shard_size="30KB")
        assert hub.commits == commits
    for name, data in hub.repositories["someone/poems"]["main"][1].items():
        write(tmp_path / "copy" / name, data)
    assert load_dataset(str(tmp_path / "copy"))["train"].to_list() == blocks.to_list()
    assert len({path.name[-22:] for path in tmp_path.glob("copy/train/*.arrow")}) == 1
    assert (tmp_path / "copy/notes.txt").read_text() == "mine"
