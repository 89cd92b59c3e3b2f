"""Input behind URLs gives the rows of the same files on disk, whatever the network does."""

import logging
import pickle
import random
import re
import sys
import traceback
from pathlib import Path

import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from hf_lazydata.errors import shown
from hf_lazydata.hf.sharded.inputs import described
from hf_lazydata.io import remote
from tests.support import formats, oracle
from tests.support import hub as stand_in
from tests.support.processes import run, wait_for_flushing
from tests.support.servers import SECRET, web_server
from tests.support.texts import documents, jsonl

TEXTS = documents(0, 400)


@pytest.fixture(autouse=True)
def small_requests(monkeypatch, quick_retries):
    monkeypatch.setattr(remote, "REQUEST_BYTES", 5000)


def rows(data_files, tokenizer, **options):
    options = {"tokenizer": tokenizer, "block_size": 32, "split": "train", **options}
    return oracle.rows(load_dataset("lm_blocks", data_files=data_files, **options))


@pytest.mark.parametrize("extension", [*formats.WRITERS, "jsonl.gz", "parquet.zst"])
def test_every_format(s3, tiny, extension):
    kind, _, packing = extension.partition(".") if extension != "c4.json" else (extension, "", "")
    s3.fs.pipe(url := f"{s3.bucket}/a.{extension}", formats.PACKERS.get(packing, bytes)(formats.WRITERS[kind](TEXTS)))
    expected = oracle.blocks(tiny, TEXTS, 32)
    assert rows(url, tiny, storage_options=s3.options, piece_size=20_000) == expected
    assert rows(url, tiny, storage_options={"s3": s3.options}, streaming=True) == expected


def test_a_large_file_is_read_once_by_range_and_never_again(s3, tiny, cache):
    s3.fs.pipe(url := f"{s3.bucket}/a.jsonl", data := jsonl(TEXTS * 40))
    options = {"storage_options": s3.options, "piece_size": len(data) // 3, "num_proc": 2}
    store = lazy.tokenize(url, tiny, **options)
    assert store.report.jobs >= 3 and oracle.rows(lazy.lines(store, 99)) == oracle.lines(tiny, TEXTS, 99) * 40
    ranges = [re.findall(r"\d+", asked) for _, _, asked in s3.asked("GET", "a.jsonl")]
    assert len(data) <= sum(int(stop) + 1 - int(start) for start, stop in ranges) < 1.2 * len(data)
    wait_for_flushing()
    assert not any(data[:200] in file.read_bytes() for file in cache.rglob("*") if file.is_file())
    s3.requests.clear()
    assert lazy.tokenize(url, tiny, **options).report.jobs_run == 0 and not s3.asked("GET", "a.jsonl")


@pytest.mark.parametrize("count", [3, 40])
def test_patterns_folders_and_an_edit_of_equal_size(s3, tiny, count):
    texts = [f"note number {index:03d}" for index in range(count)]
    s3.fs.pipe({f"{s3.bucket}/c/{index:03d}.txt": text.encode() for index, text in enumerate(texts)})
    s3.fs.pipe({f"{s3.bucket}/c/{name}": b"no" for name in ("README.md", ".hidden.txt", ".git/a.txt")})
    options = {"storage_options": s3.options, "drop_last": False}
    for pattern in ("c", "c/", "c/*.txt", "**/???.txt"):
        assert rows(f"{s3.bucket}/{pattern}", tiny, **options) == oracle.blocks(tiny, texts, 32, drop_last=False)
    texts[1] = "note number one"
    s3.fs.pipe(f"{s3.bucket}/c/001.txt", texts[1].encode())
    assert rows("*.txt", tiny, data_dir=f"{s3.bucket}/c", **options) == oracle.blocks(tiny, texts, 32, drop_last=False)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        rows(f"{s3.bucket}/d/*.txt", tiny, **options)


def test_the_names_in_a_remote_folder_tell_the_splits(s3, tiny):
    s3.fs.pipe({f"{s3.bucket}/c/train.jsonl": jsonl(TEXTS[:300]), f"{s3.bucket}/c/test.jsonl": jsonl(TEXTS[300:])})
    options = {"data_dir": f"{s3.bucket}/c", "storage_options": s3.options}
    assert rows(None, tiny, split="test", **options) == oracle.blocks(tiny, TEXTS[300:], 32)


@pytest.mark.parametrize("seed", range(3))
def test_passing_faults_change_nothing(s3, tiny, seed):
    rng, data = random.Random(seed), jsonl(TEXTS)
    s3.fs.pipe(f"{s3.bucket}/a.jsonl", data)
    with web_server(ranges=seed > 0) as web:
        web.files["/a.jsonl"] = data
        for server, url, storage in ((s3, s3.bucket, s3.options), (web, web.url, None)):
            for how in rng.sample([500, 503, 429, "drop", "short"], 3):
                server.fail(how, "GET", "a.jsonl", after=1 if server is web and not seed else rng.randrange(1, 4))
            assert rows(f"{url}/a.jsonl", tiny, storage_options=storage) == oracle.blocks(tiny, TEXTS, 32)
            assert not seed or not any(fault["times"] for fault in server.faults)


@pytest.mark.parametrize(
    ("how", "cause"), [("short", "bytes arrived"), ("drop", "tried 4"), (503, "tried 4"), (403, "credentials")]
)
@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_a_lasting_fault_is_an_error_even_where_bad_records_are_skipped(s3, tiny, how, cause, extension):
    s3.fs.pipe(url := f"{s3.bucket}/a.{extension}", formats.WRITERS[extension](TEXTS))
    s3.fail(how, "GET", r"a\.", times=999, after=2)
    with pytest.raises(ConnectionError, match=f"a.{extension}.*{cause}"):
        rows(url, tiny, storage_options=s3.options, on_bad_records="skip")
    s3.faults.clear()
    assert rows(url, tiny, storage_options=s3.options) == oracle.blocks(tiny, TEXTS, 32)


def test_a_file_that_is_replaced_while_it_is_read(s3, tiny):
    s3.fs.pipe(url := f"{s3.bucket}/a.jsonl", jsonl(TEXTS))
    s3.fail(lambda: s3.fs.pipe(url, jsonl(TEXTS[::-1])), "GET", "a.jsonl", after=3)
    with pytest.raises(lazy.LazyDataError, match="changed while"):
        rows(url, tiny, storage_options=s3.options)
    assert rows(url, tiny, storage_options=s3.options) == oracle.blocks(tiny, TEXTS[::-1], 32)


def test_a_bad_record_in_a_later_piece_has_its_line(s3, tiny):
    s3.fs.pipe(url := f"{s3.bucket}/a.jsonl", jsonl(TEXTS) + b"{oops\n" + jsonl(TEXTS))
    options = {"storage_options": s3.options, "piece_size": 9000}
    with pytest.raises(lazy.InputError, match=r"a\.jsonl, line 401:"):
        lazy.tokenize(url, tiny, **options)
    assert lazy.tokenize(url, tiny, on_bad_records="skip", **options).report.skipped[0][:2] == (url, 401)


@pytest.mark.parametrize("settings", [{}, {"etags": False}, {"ranges": False}, {"lengths": False}], ids=str)
def test_web_servers_of_each_kind(tiny, settings):
    with web_server(**settings) as web:
        web.files["/empty.jsonl"] = b""
        for texts in (TEXTS, TEXTS[::-1]):
            web.files |= {"/a.jsonl": jsonl(texts), "/a.parquet": formats.parquet(texts)}
            urls = [f"{web.url}/{name}" for name in ("a.jsonl", "empty.jsonl", "a.parquet")]
            assert rows(urls, tiny, piece_size=20_000) == oracle.blocks(tiny, texts * 2, 32)
        assert lazy.tokenize(urls, tiny, piece_size=20_000).report.jobs_run == 0
        with pytest.raises(FileNotFoundError, match=r"missing\.txt"):
            rows(f"{web.url}/missing.txt", tiny)


def test_urls_that_differ_only_in_their_query_are_different_files(tiny):
    with web_server(etags="same") as web:
        web.files |= {"1": b"the first text", "2": b"the other text"}
        for id, text in web.files.items():
            found = rows(f"{web.url}/get?id={id}", tiny, drop_last=False)
            assert found == oracle.blocks(tiny, [text.decode()], 32, drop_last=False)


def test_no_credential_is_stored_or_shown(s3, tiny, cache, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "fsspec")
    with web_server() as web:
        web.files["/a.jsonl"] = jsonl(TEXTS) + b"{oops\n"
        url = web.url.replace("://", f"://user:{SECRET}@") + f"/a.jsonl?X-Amz-Signature={SECRET}"
        options = {"cache_dir": s3.bucket, "storage_options": {"s3": s3.options}, "on_bad_records": "skip"}
        dataset = load_dataset("lm_blocks", data_files=url, tokenizer=tiny, block_size=32, split="train", **options)
        lazy.export(dataset, tmp_path / "out")
        dataset.save_to_disk(tmp_path / "saved")
        assert lazy.tokenize(url.replace("test", "next"), tiny, **options).report.jobs_run == 0
        seen = [repr(dataset.info), repr(lazy.inspect(dataset)), repr(lazy.inspect(dataset).row(0))]
        for how, given in (
            (403, url),
            (500, url),
            (404, url),
            (None, f"s3://key:{SECRET}@bucket/a.txt"),
            (None, url.replace("@", "#1@")),
            (None, Path(url)),
        ):
            web.faults.clear()
            web.fail(how, "GET", "", times=99)
            with pytest.raises(lazy.LazyDataError) as caught:
                lazy.tokenize(given, tiny)
            seen += traceback.format_exception(caught.value)
    wait_for_flushing()
    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    stored += [*s3.fs.cat(s3.fs.find(s3.bucket)).values(), pickle.dumps(dataset), caplog.text.encode()]
    assert "a.jsonl" in caplog.text and SECRET not in "".join(seen) and SECRET.encode() not in b"".join(stored)


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("at 'https://me:pw@host:80/a?sig=1&b=2' now", "at 'https://host:80/a' now"),
        ("s3://key:se/cret@bucket/a?.txt", "s3://bucket/a?.txt"),
        ("hf://datasets/a/b@main/c", "hf://datasets/a/b@main/c"),
        ("htps://host/a?sig=1 /x/http:/me:pw@host/a?b", "htps://host/a /x/http:/host/a"),
        ("http://me:pw#?1@host/a", "http://host/a"),
        ("http://host:80/a@b", "http://host:80/a@b"),
    ],
)
def test_how_a_url_is_shown(text, safe):
    assert shown(text) == safe


def test_parallel_text(s3):
    s3.fs.pipe({f"{s3.bucket}/a.en": b"one two\nthree\n", f"{s3.bucket}/a.de": b"eins zwei\ndrei\n"})
    options = {"source": f"{s3.bucket}/a.en", "target": f"{s3.bucket}/a.de", "storage_options": s3.options}
    pairs = lazy.inspect(load_dataset("parallel_text", split="train", **options))
    assert [passage.text for passage in pairs.row(1).passages] == [" three </s>", " drei </s>"]


def test_a_missing_package_names_its_install_command(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    with pytest.raises(ModuleNotFoundError, match="pip install s3fs"):
        lazy.tokenize("s3://bucket/a.txt", tiny)


HUB_CLIENT = """
import json, sys, hf_lazydata as lazy
from datasets import load_dataset
options = dict(data_files="hf://datasets/someone/poems/data/*.jsonl", tokenizer=sys.argv[1], piece_size=30_000)
dataset = load_dataset("lm_blocks", block_size=32, split="train", token="hf_secret", **options)
print(json.dumps([dataset["input_ids"][:], lazy.inspect(dataset).jobs_run]))
"""


def test_the_hub(tiny, tmp_path):
    tiny.save_pretrained(folder := tmp_path / "tokenizer")
    with stand_in.serving() as hub:
        for last, most_run in ((TEXTS[:9], 9), (TEXTS[9:0:-1], 1)):
            hub.push("someone/poems", {"data/a.jsonl": jsonl(TEXTS).decode(), "data/b.jsonl": jsonl(last).decode()})
            found, ran = run(HUB_CLIENT, folder, cwd=tmp_path, HF_ENDPOINT=hub.url, HF_HOME=str(Path(tmp_path, "home")))
            assert found == oracle.blocks(tiny, TEXTS + last, 32) and 0 < ran <= most_run


def test_odd_keys_and_a_cache_among_the_input(s3, tiny):
    s3.fs.pipe({f"{s3.bucket}/c/a[1].txt": b"the first", f"{s3.bucket}/c/d/a1.txt": b"the second"})
    for marker in ("c/", "c/d/"):
        s3.fs.call_s3("put_object", Bucket=s3.bucket.removeprefix("s3://"), Key=marker, Body=b"")
    options = {"storage_options": s3.options, "drop_last": False, "cache_dir": f"{s3.bucket}/c/cache"}
    both = oracle.blocks(tiny, ["the first", "the second"], 32, drop_last=False)
    assert rows(f"{s3.bucket}/c/a[1].txt", tiny, **options) == oracle.blocks(tiny, ["the first"], 32, drop_last=False)
    assert rows(None, tiny, data_dir=f"{s3.bucket}/c", **options) == rows(f"{s3.bucket}/c/**", tiny, **options) == both


def test_a_stream_notices_a_replaced_file(s3, tiny, monkeypatch):
    monkeypatch.setattr("hf_lazydata.sources.pieces.FETCHED_BYTES", 100)
    s3.fs.pipe(url := f"{s3.bucket}/a.txt", b"one " * 9000)
    s3.fail(lambda: s3.fs.pipe(url, b"two " * 9000), "GET", "a.txt", after=3)
    with pytest.raises(lazy.LazyDataError, match="changed while"):
        rows(url, tiny, storage_options=s3.options, streaming=True)


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("skip=1&se=2&expires=3", "?skip=1&se=2&expires=3"),
        ("skip=1&se=2&sig=3", "?skip=1"),
        ("X-Amz-Date=1&X-Amz-Signature=2", ""),
    ],
)
def test_only_a_signature_is_left_out_of_a_key(query, kept):
    assert described({"url": f"https://host/a?{query}"}) == ["dict", ascii(["url", f"https://host/a{kept}"])]
