"""The members of zip and tar archives are files like any other."""

import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from hf_lazydata.sources import archives
from tests.support import oracle
from tests.support.formats import PACKERS, WRITERS, parquet, tar, zipped
from tests.support.texts import documents, jsonl, write

TEXTS = documents(0, 60)
BOTH = pytest.mark.parametrize("pack", [tar, zipped])


def texts_of(store, tiny):
    return [tiny.decode(ids[1:-1]) for ids in store]


@BOTH
@pytest.mark.parametrize("held", [600, 10**7])
def test_members_of_every_format(tmp_path, tiny, monkeypatch, pack, held):
    monkeypatch.setattr(archives, "HELD_BYTES", held)
    monkeypatch.setattr("hf_lazydata.sources.formats.HEAD_BYTES", 600)
    files = {f"corpus/{index}.{name}": writer(TEXTS) for index, (name, writer) in enumerate(WRITERS.items())}
    store = lazy.tokenize(write(tmp_path / "a", pack(files)), tiny)
    assert texts_of(store, tiny) == TEXTS * len(WRITERS)


def test_nested_archives_trace_to_member_and_line(tmp_path, tiny):
    inner = {"a.txt": b"one\n\ntwo", "b.jsonl.gz": PACKERS["gz"](jsonl([" ", "three"]) + b"{oops\n" + jsonl(["four"]))}
    outer = tar({"owt/subset00.xz": tar(inner, "w:xz"), "owt/z.zip": zipped({"c.txt": b"five"})})
    paths = [path := write(tmp_path / "owt.tar", outer), plain := write(tmp_path / "b.txt", "six")]
    with pytest.raises(
        lazy.InputError, match=r"owt\.tar/owt/subset00\.xz/b\.jsonl\.gz, line 3: this is not valid JSON"
    ):
        lazy.tokenize(paths, tiny)
    store = lazy.tokenize(paths, tiny, sample_by="line", on_bad_records="skip")
    assert texts_of(store, tiny) == ["one", "two", "three", "four", "five", "six"]
    passages = [lazy.inspect(store).row(row).passages[0] for row in range(6)]
    a, b = (f"{path}/owt/subset00.xz/{name}" for name in inner)
    expected = [(a, 1), (a, 3), (b, 2), (b, 4), (f"{path}/owt/z.zip/c.txt", 1), (plain, 1)]
    assert [(each.file, each.first_line) for each in passages] == expected
    assert [record[:2] for record in store.report.skipped] == [(b, 3)]


@BOTH
def test_company_is_passed_over_but_source_code_is_read(tmp_path, tiny, pack):
    others = {"LICENSE": b"free", "__MACOSX/._a": b"x", "fetch.sh": b"curl", "weights": bytes(range(32)) * 9}
    store = lazy.tokenize(write(tmp_path / "a", pack({**others, "z.jsonl": jsonl(TEXTS)})), tiny)
    assert texts_of(store, tiny) == TEXTS
    assert {each.file for each in store.report.passed_over} == {f"{tmp_path}/a/{name}" for name in others}
    code = {"a.py": b"import os", "tests/test_a.py": b"assert a"}
    assert texts_of(lazy.tokenize(write(tmp_path / "b", pack(code)), tiny), tiny) == ["import os", "assert a"]


@BOTH
def test_splits_in_an_archive_are_not_mixed(tmp_path, tiny, pack):
    path = write(tmp_path / "wiki", pack({"wiki/wiki.test.raw": b"held out", "wiki/wiki.train.raw": b"learned"}))
    with pytest.raises(lazy.OptionError, match=r"the splits train .* test .*://\*\*/\*train\*::"):
        lazy.tokenize(path, tiny)
    files = {
        "train": f"zip://**/*train*::{path}",
        "test": f"tar://wiki/*.test.raw::{path}",
        "both": f"zip://**::{path}",
    }
    splits = load_dataset("lm_lines", data_files=files, tokenizer=tiny, block_size=32)
    expected = [["learned"], ["held out"], ["held out", "learned"]]
    assert [oracle.rows(each) for each in splits.values()] == [oracle.lines(tiny, each, 32) for each in expected]


@pytest.mark.parametrize("cut", [1024, 1536 + 2, 1100, 2048])
def test_a_tar_that_is_cut_is_an_error(tmp_path, tiny, cut):
    path = write(tmp_path / "a.tar", tar({"a.txt": b"one", "b.txt": b"three"})[:cut])
    with pytest.raises(lazy.InputError, match="cut off"):
        lazy.tokenize(path, tiny, on_bad_records="skip")


def test_damage_and_depth(tmp_path, tiny):
    data = zipped({"a.txt": "\n".join(TEXTS).encode()})
    for damaged in (data[:-30], data[:200] + b"xx" + data[202:]):
        with pytest.raises(lazy.InputError, match="damaged"):
            lazy.tokenize(write(tmp_path / "a.zip", damaged), tiny)
    for _ in range(4):
        data = zipped({"a.zip": data})
    with pytest.raises(lazy.InputError, match="more than 4 deep"):
        lazy.tokenize(write(tmp_path / "a.zip", data), tiny)


@BOTH
def test_a_remote_archive(s3, tiny, pack):
    s3.fs.pipe(url := f"{s3.bucket}/a", pack({"a.parquet": parquet(TEXTS), "b.jsonl": jsonl(TEXTS)}))
    assert texts_of(lazy.tokenize(url, tiny, storage_options=s3.options), tiny) == TEXTS * 2


@BOTH
@pytest.mark.parametrize("options", [{}, {"max_tokens": 999}], ids=str)
def test_an_archive_that_is_named_twice(tmp_path, tiny, pack, options):
    path = write(tmp_path / "a", pack({"d/train.jsonl": jsonl(["one"]), "d/test.jsonl": jsonl(["two", "three"])}))
    chosen = [f"zip://d/{name}.jsonl::{path}" for name in ("train", "test")]
    assert texts_of(lazy.tokenize(chosen, tiny, **options), tiny) == ["one", "two", "three"]
    write(tmp_path / "ab", pack({"other.jsonl": jsonl(["four"])}))
    assert texts_of(lazy.tokenize(f"{chosen[0]}*", tiny, **options), tiny) == ["one"]
    with pytest.raises(lazy.InputError, match=r"no member matches 'train\.jsonl'"):
        lazy.tokenize([*chosen, f"zip://train.jsonl::{path}"], tiny, **options)
