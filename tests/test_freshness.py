"""The cache follows contents: what changes the rows rebuilds, and nothing else does."""

import copy
import os
import shutil

import psutil
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from hf_lazydata.sources import json_lines
from tests.support import oracle
from tests.support.processes import run
from tests.support.texts import documents, jsonl, write, write_jsonl
from tests.support.tokenizers import load

TEXTS = documents(0, 100)


@pytest.fixture
def corpus(tmp_path):
    return write_jsonl(tmp_path / "corpus/a.jsonl", TEXTS)


def build(files, tokenizer, **options):
    """The rows after a `.map`, whose cache has to be fresh too, and how many jobs ran."""
    dataset = load_dataset("lm_blocks", data_files=files, tokenizer=tokenizer, block_size=16, split="train", **options)
    return oracle.rows(dataset.map(lambda batch: batch, batched=True)), lazy.inspect(dataset).jobs_run


def rewrite_unnoticed(path, data):
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(path).st_size == before.st_size


def test_a_file_rewritten_with_the_same_size_and_mtime(corpus, tiny):
    build(corpus, tiny)
    rewrite_unnoticed(corpus, jsonl(TEXTS[::-1]))
    assert build(corpus, tiny) == (oracle.blocks(tiny, TEXTS[::-1], 16), 1)


def test_a_tokenizer_changed_under_the_same_name(corpus, tmp_path):
    for name in ("llama3", "qwen"):
        load(name).save_pretrained(tmp_path / "tokenizer")
        assert build(corpus, str(tmp_path / "tokenizer")) == (oracle.blocks(load(name), TEXTS, 16), 1)


@pytest.mark.parametrize("name", ["llama3", "python"])
def test_an_added_token_or_another_eos(corpus, name):
    tokenizer = copy.deepcopy(load(name))
    build(corpus, tokenizer)
    tokenizer.add_tokens(["keeper"])
    assert build(corpus, tokenizer) == (oracle.blocks(tokenizer, TEXTS, 16), 1)
    tokenizer.eos_token = "keeper"
    assert build(corpus, tokenizer) == (oracle.blocks(tokenizer, TEXTS, 16), 1)


@pytest.mark.parametrize("name", ["llama3", "python"])
def test_what_changes_no_row_tokenizes_nothing(corpus, tmp_path, name):
    tokenizer = copy.deepcopy(load(name))
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    unchanged = build(corpus, tokenizer)[0], 0
    os.utime(corpus)
    assert build(corpus, tokenizer) == unchanged
    assert build(shutil.copy(corpus, tmp_path / "copy.jsonl"), tokenizer) == unchanged
    moved = shutil.move(tmp_path / "corpus", tmp_path / "moved")
    assert build(moved, tokenizer, num_proc=3) == unchanged
    defaults = {"text_column": "text", "encoding": "UTF8", "sample_by": "document", "special_tokens": "document"}
    assert build(moved, tokenizer, max_shard_size=500_000_000, on_bad_records="error", **defaults) == unchanged
    tokenizer("some text", truncation=True, max_length=3)
    assert build(moved, tokenizer) == unchanged
    code = "import sys, hf_lazydata as lazy; print(lazy.tokenize(*sys.argv[1:]).report.jobs_run)"
    assert run(code, moved, tmp_path / "tokenizer") == 0


@pytest.mark.skipif(not hasattr(psutil.Process, "io_counters"), reason="needs I/O counters")
def test_opening_reads_none_of_the_text(tmp_path, tiny, old_files):
    path = write(tmp_path / "a.txt", "".join(TEXTS) * 500)
    lazy.tokenize(path, tiny, piece_size="1MB")
    before = psutil.Process().io_counters().read_chars
    assert lazy.tokenize(path, tiny, piece_size="1MB").report.jobs > 3
    assert psutil.Process().io_counters().read_chars - before < os.path.getsize(path) / 100


def test_a_python_tokenizer_that_acts_on_its_arguments(corpus):
    class Casing(type(load("python"))):
        def _tokenize(self, text):
            return super()._tokenize(text.lower() if self.init_kwargs["lower"] else text)

    for tokenizer in (Casing(lower=False), Casing(lower=True)):
        assert build(corpus, tokenizer) == (oracle.blocks(tokenizer, TEXTS, 16), 1)


def stream(store):
    return lazy.blocks(store, 4096, drop_last=False).data.table


def test_of_ten_large_files_only_the_new_and_the_edited_are_tokenized(tmp_path, tiny):
    def save(number, mark=""):
        return write(tmp_path / f"corpus/{number:02d}.jsonl", jsonl([f"file {number}{mark}"]) + jsonl(TEXTS) * 100)

    files = [save(number) for number in range(0, 20, 2)]
    assert lazy.tokenize(tmp_path / "corpus", tiny).report.jobs_run == 10
    save(5), save(8, " edited"), os.remove(files[1])
    store = lazy.tokenize(tmp_path / "corpus", tiny)
    assert store.report.jobs_run == 2
    assert stream(store) == stream(lazy.tokenize(tmp_path / "corpus", tiny, cache_dir=tmp_path / "clean"))


@pytest.mark.parametrize("format", ["jsonl", "text"])
def test_appending_redoes_only_the_end(tmp_path, tiny, format):
    path = write(tmp_path / "a", data := jsonl(documents(0, 2000)))
    assert lazy.tokenize(path, tiny, input_format=format, piece_size=20_000).report.jobs > 10
    write(tmp_path / "a", data + jsonl(["one more"]))
    store = lazy.tokenize(path, tiny, input_format=format, piece_size=20_000)
    assert store.report.jobs_run == 1 and stream(store) == stream(lazy.tokenize(path, tiny, input_format=format))


def test_a_hundred_thousand_small_files(tmp_path, tiny, old_files):
    texts = {f"{number:06d}": f"note {number}" for number in range(100_000)}
    (folder := tmp_path / "corpus").mkdir()
    for name, text in texts.items():
        with open(f"{folder}/{name}", "w") as file:
            file.write(text)
    assert len(lazy.tokenize(folder, tiny).shards) < 50
    write(folder / "050000a", texts.setdefault("050000a", "one more"))
    store = lazy.tokenize(folder, tiny)
    assert store.report.jobs_run <= 2 and store.report.jobs > 15
    assert lazy.lines(store, 32)["input_ids"][:] == tiny([texts[name] for name in sorted(texts)])["input_ids"]


@pytest.mark.parametrize("undone", [False, True])
def test_a_file_that_changes_during_the_build_is_not_stored(corpus, tiny, monkeypatch, undone):
    read = json_lines.read

    def changing(source, blocks):
        rewrite_unnoticed(corpus, jsonl(TEXTS[::-1]))
        yield from read(source, source.utf8_blocks())
        if undone:
            rewrite_unnoticed(corpus, jsonl(TEXTS))

    with monkeypatch.context() as patch, pytest.raises(lazy.LazyDataError, match="changed while it was being read"):
        patch.setattr(json_lines, "read", changing)
        patch.setattr("hf_lazydata.sources.scan.Scan.utf8_blocks", lambda source: source.blocks())
        build(corpus, tiny)
    rewrite_unnoticed(corpus, jsonl(TEXTS))
    assert build(corpus, tiny) == (oracle.blocks(tiny, TEXTS, 16), 1)


@pytest.mark.parametrize("builder", ["lm_blocks", "lm_lines"])
def test_force_redownload_really_rebuilds(corpus, tiny, cache, builder):
    options = {"data_files": corpus, "tokenizer": tiny, "block_size": 16, "split": "train"}
    expected = oracle.rows(load_dataset(builder, **options))
    for shard in cache.glob("*/jobs/*/*.arrow"):
        rewrite_unnoticed(shard, bytes(shard.stat().st_size))
    assert oracle.rows(load_dataset(builder, download_mode="force_redownload", **options)) == expected
