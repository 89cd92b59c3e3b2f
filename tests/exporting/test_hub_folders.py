"""Arrow and Parquet exports, opened by stock code."""

import errno
import json
import os
import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from datasets import Dataset, IterableDataset, load_dataset, load_from_disk

import hf_lazydata as lazy
from hf_lazydata.io import atomic
from tests.support import oracle
from tests.support.command import command
from tests.support.processes import run
from tests.support.texts import documents, write, write_jsonl

TEXTS = documents(0, 300)
STOCK = """
import json, sys, datasets
found = [datasets.load_dataset(path) for path in sys.argv[1:]] + [datasets.load_from_disk(sys.argv[1])]
assert "hf_lazydata" not in sys.modules
print(json.dumps([{name: split.to_dict() for name, split in each.items()} for each in found]))
"""


def numbers(*values):
    return Dataset.from_dict({"input_ids": [[value] * 200 for value in values]})


def firsts(path):
    """By both loaders, which have to agree."""
    found = [[ids[0] for ids in load(str(path))["train"]["input_ids"]] for load in (load_dataset, load_from_disk)]
    assert found[0] == found[1]
    return found[0]


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_stock_datasets_opens_it_without_us(tiny, tmp_path):
    files = {"train": write_jsonl(tmp_path / "a.jsonl", TEXTS), "test": write_jsonl(tmp_path / "b.jsonl", TEXTS[:50])}
    splits = load_dataset("lm_blocks", data_files=files, tokenizer=tiny, block_size=32)
    for format in ("arrow", "parquet"):
        lazy.export(splits, tmp_path / format, format=format, max_shard_size=9000)
        sizes = [file.stat().st_size for file in (tmp_path / format).rglob(f"*.{format}")]
        assert len(sizes) > 4 and max(sizes) <= 9000
    blocks = {"train": oracle.blocks(tiny, TEXTS, 32), "test": oracle.blocks(tiny, TEXTS[:50], 32)}
    expected = {name: {"input_ids": rows, "labels": rows} for name, rows in blocks.items()}
    assert run(STOCK, tmp_path / "arrow", tmp_path / "parquet", cwd=tmp_path) == [expected] * 3
    assert len(list(tmp_path.glob("parquet/data/test-00000-of-0000?-*.parquet"))) == 1
    card = (tmp_path / "arrow/README.md").read_text()
    assert "block_size=32" in card and "tokenizer=" in card and "300 read = 300 kept" in card


@pytest.mark.parametrize("format", ["arrow", "parquet"])
def test_stores_streams_and_shuffled_rows(tiny, tmp_path, format):
    texts = [*TEXTS, " ".join(TEXTS)]
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", texts), tiny, max_shard_size=5000)
    shuffled = lazy.blocks(store, 32, packing="best_fit").shuffle(seed=0).with_format("numpy")
    lazy.write_store(tmp_path / "texts", texts)
    cases = [
        (store, [{"input_ids": oracle.blocks(tiny, [text], 10**6, drop_last=False)[0]} for text in texts]),
        (lazy.open_store(tmp_path / "texts")[::2], [{"text": text} for text in texts[::2]]),
        (lazy.lines(store, 9, streaming=True), [{"input_ids": ids} for ids in oracle.lines(tiny, texts, 9)]),
        (shuffled, list(shuffled.with_format(None))),
    ]
    for data, expected in cases:
        lazy.export(data, tmp_path / "out", True, format=format)
        assert list(load_dataset(str(tmp_path / "out"), split="train")) == expected


def test_exporting_again_gives_the_new_rows_and_spares_other_files(tmp_path):
    out = tmp_path / "out"
    theirs = [write(out / name, "mine") for name in ("LICENSE", "train/data-00000-of-00001.arrow", "test/notes.txt")]
    lazy.export({"train": numbers(1, 2, 3), "test": numbers(9), "gone": numbers(8)}, out, max_shard_size=2500)
    assert firsts(out) == [1, 2, 3]
    load_from_disk(out)["train"].map(dict)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        lazy.export(numbers(4, 5, 6), out)
    lazy.export(numbers(4, 5, 6), out, overwrite=True)
    assert firsts(out) == [4, 5, 6] and load_from_disk(out)["train"].map(dict)[0]["input_ids"][0] == 4
    assert all(map(os.path.exists, theirs)) and not (out / "gone").exists() and len(list(out.glob("*/data-*"))) == 2
    lazy.export(load_from_disk(out), out, overwrite=True, format="parquet")
    assert load_dataset(str(out))["train"][2]["input_ids"][0] == 6 and not (out / "dataset_dict.json").exists()


@pytest.mark.parametrize("name", ["README.md", "train/state.json", "hf_lazydata.json"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_file_that_is_not_as_we_wrote_it_is_never_replaced(tmp_path, name, edited):
    if edited:
        lazy.export(numbers(1), tmp_path / "out")
    write(tmp_path / "out" / name, "mine")
    before = contents(tmp_path / "out")
    with pytest.raises(FileExistsError, match=name):
        lazy.export(numbers(2), tmp_path / "out", overwrite=True)
    assert contents(tmp_path / "out") == before


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    lazy.export(numbers(1), tmp_path / "out")
    victim = write(tmp_path / f"a-{'0' * 16}.arrow", "mine")
    record = json.loads((tmp_path / "out/hf_lazydata.json").read_text())
    write(
        tmp_path / "out/hf_lazydata.json", json.dumps(record | {"leftovers": [[f"../{os.path.basename(victim)}", ""]]})
    )
    with pytest.raises(FileExistsError, match="damaged"):
        lazy.export(numbers(2), tmp_path / "out", overwrite=True)
    assert os.path.exists(victim)


@pytest.mark.parametrize("step", range(6))
def test_a_failure_at_any_step_leaves_the_old_export_whole(tmp_path, monkeypatch, step):
    out, calls, place = tmp_path / "out", [], atomic.put_file
    lazy.export(numbers(1, 2, 3), out, max_shard_size=2500)
    count = len(contents(out))

    def failing(target, staged):
        calls.append(target)
        if len(calls) == step + 1:
            raise random.Random(step).choice([KeyboardInterrupt(), OSError(28, "No space left on device")])
        place(target, staged)

    monkeypatch.setattr(atomic, "put_file", failing)
    with pytest.raises((KeyboardInterrupt, lazy.LazyDataError)):
        lazy.export(numbers(4, 5, 6), out, overwrite=True, max_shard_size=2500)
    assert firsts(out) == [1, 2, 3]
    lazy.export(numbers(4, 5, 6), out, overwrite=True, max_shard_size=2500)
    assert firsts(out) == [4, 5, 6] and len(contents(out)) == count


@pytest.mark.parametrize("path", [r"\.arrow", "state.json", "README.md"])
def test_in_a_bucket(s3, path, tmp_path):
    def export(*values):
        lazy.export(numbers(*values), f"{s3.bucket}/out", True, max_shard_size=2500, storage_options=s3.options)

    def found():
        s3.fs.get(f"{s3.bucket}/out", str(copy := tmp_path / uuid.uuid4().hex), recursive=True)
        return firsts(copy)

    export(1, 2, 3)
    count = len(s3.fs.find(s3.bucket))
    s3.fail(403, "PUT", path)
    with pytest.raises(ConnectionError):
        export(4, 5, 6)
    assert found() == [1, 2, 3]
    s3.fail(500, "PUT", path)
    export(4, 5, 6)
    assert found() == [4, 5, 6] and len(s3.fs.find(s3.bucket)) == count


def test_losing_the_bucket_halfway_never_mixes_two_exports(s3, tmp_path):
    def export(value):
        lazy.export(
            {"train": numbers(value), "test": numbers(value)}, f"{s3.bucket}/out", True, storage_options=s3.options
        )

    export(1)
    s3.fail(503, "PUT", r"json|md", times=999, after=3)
    with pytest.raises(ConnectionError):
        export(2)
    with pytest.raises(FileNotFoundError):
        load_from_disk(f"{s3.bucket}/out", storage_options=s3.options)
    s3.faults.clear()
    export(3)
    s3.fs.get(f"{s3.bucket}/out", str(tmp_path / "copy"), recursive=True)
    assert firsts(tmp_path / "copy") == [3] and len(list(tmp_path.glob("copy/*/*.arrow"))) == 2


def test_exports_at_the_same_time_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda value: lazy.export(numbers(value, value), tmp_path / "out", True), range(4)))
    assert len(set(firsts(tmp_path / "out"))) == 1 and len(list(tmp_path.glob("out/train/*.arrow"))) == 1


def test_names_stay_text_in_the_card(tiny, tmp_path):
    path = write(tmp_path / "a\n---\n<script>.jsonl", '{"<b>\\n---": "one two"}\n{oops')
    store = lazy.tokenize(path, tiny, text_column="<b>\n---", on_bad_records="skip")
    lazy.export({"null": store, "007": store}, tmp_path / "out")
    _, header, body = (tmp_path / "out/README.md").read_text().split("---\n")
    assert [each["split"] for each in yaml.safe_load(header)["configs"][0]["data_files"]] == ["null", "007"]
    assert "<script>" in body and all(line.startswith("    ") for line in body.splitlines() if "<" in line)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (numbers(1).select([]), "no rows"),
        (numbers(1).with_transform(dict), "transform"),
        ({"../up": numbers(1)}, "cannot name a split"),
        ([1], "not a list"),
        ({"train": numbers(1), "test": Dataset.from_dict({"input_ids": [["007"]]})}, "the same features"),
    ],
)
def test_what_cannot_be_exported(tmp_path, data, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.export(data, tmp_path / "out")
    assert not contents(tmp_path / "out")


def test_the_commands(tiny, tmp_path, capsys):
    tiny.save_pretrained(tmp_path / "tokenizer")
    build = [
        "build",
        write_jsonl(tmp_path / "a.jsonl", TEXTS),
        "--tokenizer",
        tmp_path / "tokenizer",
        "--block-size",
        9,
    ]
    code, output = command(capsys, *build, "--lines", "--output", tmp_path / "one")
    assert code == 0 and command(capsys, *build, "--output", tmp_path / "one")[0] == 1
    assert command(capsys, "export", os.path.basename(output.split()[-3])[:12], tmp_path / "two")[0] == 0
    for name in ("one", "two"):
        assert oracle.rows(load_from_disk(tmp_path / name)["train"]) == oracle.lines(tiny, TEXTS, 9)
    assert command(capsys, "verify", tmp_path / "two")[0] == 0
    next(tmp_path.glob("two/train/*.arrow")).write_bytes(b"")
    assert command(capsys, "verify", tmp_path / "two")[0] == 1


def test_a_failed_flush_during_writing_keeps_the_earlier_export(tmp_path, monkeypatch):
    """The system reports a lost write once, so the flush at the end would pass."""
    lazy.export(numbers(1), tmp_path / "out")
    failed, flush = threading.Event(), atomic.flush_file

    def fail_once(path):
        if not failed.is_set():
            failed.set()
            raise OSError(errno.ENOSPC, "No space left on device")
        flush(path)

    def rows():
        for value in range(100_000):
            yield {"input_ids": [value] * 200}
            if value > 2000 and failed.wait(0.001):
                return

    monkeypatch.setattr(atomic, "FLUSH_BYTES", 1)
    monkeypatch.setattr(atomic, "flush_file", fail_once)
    with pytest.raises(lazy.LazyDataError, match="the disk is full"):
        lazy.export(IterableDataset.from_generator(rows), tmp_path / "out", overwrite=True)
    assert firsts(tmp_path / "out") == [1]
