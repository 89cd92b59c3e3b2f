"""A `ShardedBuilder` against the same class on the stock base."""

import datetime
import enum
import os
import random

import datasets
import fsspec
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Features, List, Value

import hf_lazydata as lazy


def builder(base, features, make, items=3, method="_generate_examples", **options):
    def generate(self, parts):
        for part in parts:
            yield from ((f"{part}-{index}", row) for index, row in enumerate(make(random.Random(part), part)))

    def splits(self, dl_manager):
        sizes = {"train": items, "test": 1}
        return [datasets.SplitGenerator(name, {"parts": list(range(size))}) for name, size in sizes.items()]

    members = {
        "_info": lambda self: datasets.DatasetInfo(features=features),
        "_split_generators": splits,
        "DIVIDE": "parts",
    }
    return type("Sample", (base,), {**members, method: generate, "__module__": "tests.support"})(**options)


def built(builder, **options):
    builder.download_and_prepare(**options)
    return builder.as_dataset()


class Colour(str, enum.Enum):  # noqa: UP042 - its str() differs from its value
    RED = "red"


def picture(rng):
    return PIL.Image.new("RGB", (3, 2), (rng.randrange(256), 0, 0))


LABEL = ClassLabel(names=["no", "yes"])
COLUMNS = {
    "text": (Value("string"), ["a", "é", "", None]),
    "coerced text": (Value("string"), ["a", 1, 2.5, b"x", Colour.RED, None]),
    "integers": (Value("int8"), [1, -3, None]),
    "coerced integers": (Value("int64"), [1, "7", 2.9, True, np.int32(4)]),
    "floats": (Value("float32"), [0.1, 2, np.float64(3.5), None]),
    "truth": (Value("bool"), [True, 0, "x", None]),
    "bytes": (Value("binary"), [b"\xff", None]),
    "times": (Value("timestamp[s]"), [datetime.datetime(2020, 1, 1), None]),
    "label names": (LABEL, ["no", "yes", None]),
    "label ids": (LABEL, [0, 1, -1]),
    "mixed labels": (LABEL, [0, "yes"]),
    "lists": (List(Value("int32")), [[1, 2], [], None, (3,), np.arange(2), [None]]),
    "coerced lists": (List(Value("string")), [[1, 2], ["a"]]),
    "fixed lists": (List(Value("float64"), length=2), [[1, 2.5], [0.5, 1.0]]),
    "label lists": (List(LABEL), [["no", "yes"], [1], []]),
    "nested": (
        {"a": List({"b": Value("string"), "c": LABEL}), "d": Value("int64")},
        [{"a": [{"b": "x", "c": 1}], "d": 1}, {"d": 2, "extra": 0}, {"a": [{"c": "no"}]}, None],
    ),
    "arrays": (datasets.Array2D((2, 2), "int32"), [np.eye(2, dtype="int32"), np.ones((2, 2), "int32")]),
    "translation": (datasets.Translation(["de", "en"]), [{"de": "ja", "en": "yes"}]),
    "images": (datasets.Image(), [picture]),
    "inferred text": (None, ["a", "b"]),
    "inferred with gaps": (None, [None] * 30 + [1]),
    "inferred numbers": (None, [1] * 30 + [0.5]),
    "inferred nested": (None, [{"a": [1], "b": "x"}, {"a": [], "b": None}]),
    "inferred varied keys": (None, [{"k": 1}, {"j": 2}]),
    "inferred, lacking a field late": (None, [{"k": 1, "j": 2}] * 1100 + [{"k": 1}]),
    "inferred images": (None, [picture]),
}
if hasattr(datasets, "Json"):
    COLUMNS["inferred mixed"] = (None, [True, 5, "x", {"k": 1}])


@pytest.mark.parametrize("case", COLUMNS)
def test_rows_and_features_are_those_of_stock(case):
    feature, choices = COLUMNS[case]

    def make(rng, part):
        for index in range(150):
            # The first rows are alike, so that both a plain batch and a mixed one occur.
            value = choices[0] if index < 8 else rng.choice(choices)
            yield {"input_ids": [index], "x": value(rng) if value is picture else value}

    features = None if feature is None else Features(input_ids=List(Value("int64")), x=feature)
    stock, ours = (
        built(builder(base, features, make)) for base in (datasets.GeneratorBasedBuilder, lazy.ShardedBuilder)
    )
    for split in ("train", "test"):
        assert ours[split].features == stock[split].features
        assert ours[split].data.to_pylist() == stock[split].data.to_pylist()


def test_a_generator_may_reuse_what_it_yielded():
    def make(rng, part):
        row = {"n": 0, "history": [], "inner": {"seen": []}}
        for row["n"] in range(20):
            row["history"].append(row["n"])
            row["inner"]["seen"].append(row["n"])
            yield row

    features = Features(n=Value("int64"), history=List(Value("int64")), inner={"seen": List(Value("int64"))})
    expected = [{"n": n, "history": [*range(n + 1)], "inner": {"seen": [*range(n + 1)]}} for n in range(20)]
    assert built(builder(lazy.ShardedBuilder, features, make))["test"].to_list() == expected


def words(rng, part):
    return ({"id": part * 1000 + index, "text": "word " * rng.randrange(40)} for index in range(200 * (part != 1)))


def expected_words(items):
    return [row for part in range(items) for row in words(random.Random(part), part)]


@pytest.mark.parametrize("method", ["_generate_tables", "_generate_examples"])
@pytest.mark.parametrize("features", [None, Features(id=Value("int32"), text=Value("string"))])
def test_tables(method, features):
    def make(rng, part):
        return pa.Table.from_pylist(list(words(rng, part))).to_batches(7)

    def tables(rng, part):
        return map(pa.table, make(rng, part))

    made = builder(lazy.ShardedBuilder, features, tables, method=method)
    assert list(made.as_streaming_dataset("train")) == built(made)["train"].to_list() == expected_words(3)


@pytest.mark.parametrize("num_proc", [None, 2, 5])
def test_shards_are_capped_and_recorded(num_proc):
    made = builder(lazy.ShardedBuilder, None, words, items=4, max_shard_size="5KB")
    train = built(made, num_proc=num_proc)["train"]
    files = [entry["filename"] for entry in train.cache_files]
    assert train.to_list() == expected_words(4) and max(map(os.path.getsize, files)) <= 5000
    assert os.path.basename(files[0]) == f"support-train-00000-of-{len(files):05d}.arrow"
    info = datasets.DatasetInfo.from_directory(made.cache_dir).splits["train"]
    assert info.shard_lengths == [len(datasets.Dataset.from_file(file)) for file in files]
    assert info.num_examples == 600 and info.num_bytes == pytest.approx(train.data.nbytes, rel=0.02)
    assert made.as_dataset("train[190:210]").to_list() == expected_words(4)[190:210]


def test_thousands_of_items_share_jobs():
    train = built(builder(lazy.ShardedBuilder, None, lambda rng, part: [{"id": part}], items=3000))["train"]
    assert train["id"][:] == list(range(3000)) and len(train.cache_files) < 300


@pytest.mark.parametrize("file_format", ["arrow", "parquet"])
@pytest.mark.parametrize("remote", [False, True])
def test_download_and_prepare_elsewhere(tmp_path, file_format, remote):
    url = f"memory://{tmp_path.name}/out" if remote else str(tmp_path / "out")
    fs, folder = fsspec.url_to_fs(url)
    for items in (5, 3):  # the second run has to replace the first
        made = builder(lazy.ShardedBuilder, None, words, items=items)
        made.download_and_prepare(url, file_format=file_format, max_shard_size=4000)
    files = sorted(fs.glob(f"{folder}/*-train-*"))
    read = pq.read_table if file_format == "parquet" else lambda data: pa.ipc.open_stream(data).read_all()
    tables = [read(pa.BufferReader(fs.cat(file))) for file in files]
    assert pa.concat_tables(tables).to_pylist() == expected_words(3) and max(fs.sizes(files)) <= 4000
    assert datasets.DatasetInfo.from_directory(url).splits["train"].shard_lengths == [*map(len, tables)]


def test_parquet_embeds_image_files(tmp_path):
    picture(random.Random(0)).save(tmp_path / "a.png")
    made = builder(lazy.ShardedBuilder, Features(x=datasets.Image()), lambda *_: [{"x": str(tmp_path / "a.png")}])
    made.download_and_prepare(tmp_path / "out", file_format="parquet")
    stored = pq.read_table(tmp_path / "out/support-test.parquet")["x"][0]
    assert stored["bytes"].as_py() == (tmp_path / "a.png").read_bytes()


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_bad_example_is_named(num_proc):
    def make(rng, part):
        return ({"x": "maybe" if (part, index) == (2, 77) else "yes"} for index in range(500))

    with pytest.raises(datasets.exceptions.DatasetGenerationError, match=r"item 2 of split 'train'.*key '2-77'.*maybe"):
        built(builder(lazy.ShardedBuilder, Features(x=LABEL), make), num_proc=num_proc)


def test_inferred_columns_may_not_change():
    with pytest.raises(lazy.LazyDataError, match=r"item 1 .*'x' is Value\('int64'\), but Value\('bool'\)"):
        built(builder(lazy.ShardedBuilder, None, lambda rng, part: [{"x": 5 if part else True}]))
    with pytest.raises(lazy.LazyDataError, match=r"the columns are \['a', 'c'\]"):
        built(builder(lazy.ShardedBuilder, None, lambda rng, part: [{"a": 1, "b": 2}, {"a": 1, "c": 2}]))
    with pytest.raises(lazy.LazyDataError, match=r"item 1 .*the columns are \['x1'\]"):
        built(builder(lazy.ShardedBuilder, None, lambda rng, part: [{f"x{part}": 1}]))
    with pytest.raises(lazy.LazyDataError, match=r"key '0-1'.*the columns are \['x', 'y'\]"):
        built(builder(lazy.ShardedBuilder, None, lambda rng, part: [{"x": 1}, {"x": 1, "y": 2}]))
