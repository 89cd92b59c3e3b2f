"""select and save, tokenized datasets, and flat files of ids."""

import gzip
import json
import pickle
import random
import shutil

import numpy as np
import pytest
from datasets import Dataset, concatenate_datasets

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.formats import tar
from tests.support.processes import wait_for_flushing
from tests.support.records import held, records, saved, stored, texts_of
from tests.support.reports import balances
from tests.support.texts import write

ROWS = records(400)


def cut(documents, size):
    stream = [id for document in documents for id in document]
    return [stream[at : at + size] for at in range(0, len(stream) - size + 1, size)]


@pytest.fixture
def store(tmp_path, gpt2):
    return lazy.tokenize(
        write(tmp_path / "in" / "a.jsonl", saved(ROWS, "jsonl")), gpt2, keep_columns="id", piece_size=9000
    )


@pytest.mark.parametrize("seed", range(6))
def test_selections_compose(store, gpt2, seed, tmp_path):
    rng, documents, numbers = random.Random(seed), store, list(range(400))
    for _ in range(2):
        indices = [rng.randrange(-len(numbers), len(numbers)) for _ in range(150)]
        indices = indices if seed % 2 else [*range(5, 60), *range(70, len(numbers))]
        part = slice(rng.randrange(9), None, rng.choice([1, 1, 2, -1]) if len(numbers) < 400 else 1)
        documents, numbers = documents.select(indices)[part], [numbers[index] for index in indices][part]
    expected = stored(gpt2, [ROWS[number]["text"] for number in numbers])
    assert held(documents) == expected and oracle.rows(lazy.blocks(documents, 2)) == cut(expected, 2)
    assert list(lazy.lines(documents, 5)["id"]) == numbers
    assert lazy.inspect(documents).row(0).passages[0].document == numbers[0]
    lazy.export(documents, tmp_path / "out")
    assert held(lazy.open_store(tmp_path / "out")) == expected
    balances(lazy.blocks(store.side("train", 0.3).select(range(9, 200)).side("train", 0.5), 8))


def test_select_refuses_masks_and_what_is_not_there(store):
    for indices, message in (
        ([True, False], "not a mask"),
        ([400], "no document 400"),
        (range(-401, 0), "no document"),
    ):
        with pytest.raises(lazy.LazyDataError, match=message):
            store.select(indices)
    assert len(store.select([])) == 0


def test_a_saved_store_stands_alone(tmp_path, cache, gpt2):
    long = "".join(f"line {n}\n" for n in range(4000))
    files = [write(tmp_path / "in" / "a.jsonl", saved(ROWS, "jsonl")), write(tmp_path / "in" / "long.txt", long)]
    files += [write(tmp_path / "in" / "b.tar", tar({"x.txt": b"in a member", "y.jsonl": saved(ROWS[:3], "jsonl")}))]
    whole = lazy.tokenize(files, gpt2, piece_size=9000, max_shard_size=5000)

    def seen(documents):
        blocks = lazy.blocks(documents, 100)
        rows = (lazy.inspect(blocks).row(row) for row in range(len(blocks)))
        places = [(each.file, each.first_line, each.text) for row in rows for each in row.passages]
        return held(documents), places, lazy.inspect(documents).tokens_kept

    expected = {}
    for name, documents in {"whole": whole, "some": whole.shuffled(1)}.items():
        expected[name] = seen(documents)
        documents.save(tmp_path / name, max_shard_size=7000)
    wait_for_flushing()
    shutil.rmtree(cache), shutil.rmtree(tmp_path / "in")
    for name in expected:
        opened = lazy.open_store((tmp_path / name).rename(tmp_path / f"moved-{name}"))
        assert seen(pickle.loads(pickle.dumps(opened))) == expected[name]
        assert lazy.inspect(opened).sources[files[1]] == len(oracle.ids(gpt2, long)) + 1
    with pytest.raises(lazy.LazyDataError, match="overwrite=True"):
        opened.save(tmp_path / "moved-whole")


def test_saving_keeps_columns_masks_and_the_budget(tmp_path, store, gpt2):
    store.select([7, 3]).save(tmp_path / "two")
    assert list(lazy.lines(lazy.open_store(tmp_path / "two"), 9)["id"]) == [7, 3]
    chats = lazy.tokenize_chats([{"prompt": f"q{n % 3}", "completion": " a"} for n in range(9)], gpt2, dedupe=True)
    chats.save(tmp_path / "two", overwrite=True)
    assert len(chats) == 3 and lazy.chats(lazy.open_store(tmp_path / "two"), 9)[:] == lazy.chats(chats, 9)[:]
    lazy.tokenize(tmp_path / "in", gpt2, max_tokens=100).save(tmp_path / "few")
    assert len(lazy.blocks(lazy.open_store(tmp_path / "few"), 2)) == 50


def test_a_tokenized_dataset(gpt2):
    texts = Dataset.from_list(ROWS)
    dataset = texts.map(lambda rows: gpt2(rows["text"]), batched=True, batch_size=70).shuffle(seed=1)
    assert oracle.rows(pickle.loads(pickle.dumps(lazy.blocks(dataset, 16)))) == cut(dataset["input_ids"], 16)
    assert oracle.rows(lazy.lines(dataset, 4)) == [ids[:4] for ids in dataset["input_ids"]]
    for ids in ([1, 2], [3, 4]):
        assert oracle.rows(lazy.lines(Dataset.from_dict({"input_ids": [ids]}), 4)) == [ids]
    for name, mask in (("attention_mask", [1, 0]), ("labels", [-100, 2])):
        with pytest.raises(lazy.OptionError, match=f"'{name}' of the dataset hides"):
            lazy.blocks(Dataset.from_dict({"input_ids": [[1, 2]], name: [mask]}), 2)
    with pytest.raises(lazy.OptionError, match=r"lazy\.tokenize first"):
        lazy.blocks(texts, 2)


@pytest.mark.parametrize("format", ["arrow", "parquet", "nanogpt", "llmc", "olmo", "megatron", "glm"])
def test_every_export_opens_again(tmp_path, store, format):
    size = {} if format in ("nanogpt", "glm") else {"max_shard_size": 9000}
    data = store if format in ("megatron", "glm") else {"train": store, "validation": store[:9]}
    lazy.export(data, path := tmp_path / "out" / "corpus", format=format, **size)
    opened = lazy.open_store(path)
    assert held(pickle.loads(pickle.dumps(opened))) == held(store)
    assert oracle.rows(lazy.blocks(opened, 50)) == cut(held(store), 50)
    if data is not store:
        assert held(lazy.open_store(path, split="validation")) == held(store[:9])
    sizes = [file.stat().st_size for file in path.parent.rglob("*") if file.suffix in (".bin", ".npy")]
    assert not (size and sizes) or (len(sizes) > 3 and max(sizes) <= 9000)
    lazy.export(store[:2], path, True, format=format)
    assert len(lazy.open_store(path)) == 2
    assert sum(file.suffix in (".bin", ".npy") for file in path.parent.rglob("*")) <= 1


def test_flat_files_are_what_their_readers_expect(tmp_path, store, gpt2):
    documents = stored(gpt2, texts_of(ROWS))
    stream = [id for document in documents for id in document]
    lazy.export({"train": store, "validation": store[:1]}, tmp_path / "nano", format="nanogpt")
    assert np.fromfile(tmp_path / "nano" / "train.bin", np.uint16).tolist() == stream
    assert np.fromfile(tmp_path / "nano" / "val.bin", np.uint16).tolist() == documents[0]
    for dtype, start in (("uint16", [20240520, 1]), ("uint32", [20240801, 7])):
        lazy.export(store, tmp_path / dtype, format="llmc", dtype=dtype, max_shard_size=9000)
        files = sorted((tmp_path / dtype).glob("train_*.bin"))
        shards = [np.fromfile(file, dtype, offset=1024).tolist() for file in files]
        assert [np.fromfile(file, np.int32, 3).tolist() for file in files] == [[*start, len(ids)] for ids in shards]
        assert [id for ids in shards for id in ids] == stream and min(map(len, shards)) > 0.8 * max(map(len, shards))
    lazy.export(store, tmp_path / "olmo", format="olmo", max_shard_size=9000)
    found = []
    for file in sorted((tmp_path / "olmo").glob("*.npy")):
        bounds = (
            line.split(",") for line in gzip.decompress(file.with_suffix(".csv.gz").read_bytes()).decode().split()
        )
        found += [np.fromfile(file, np.uint16)[int(start) : int(end)].tolist() for start, end in bounds]
    assert found == documents
    with pytest.raises(lazy.OptionError, match="is one file"):
        lazy.export(store, tmp_path / "no", format="nanogpt", max_shard_size=9000)
    with pytest.raises(lazy.InputError, match="70000, which does not fit uint16"):
        lazy.export(Dataset.from_dict({"input_ids": [[70_000]]}), tmp_path / "no", format="nanogpt")


def test_flat_files_from_elsewhere(tmp_path):
    ids = np.array([5, 6, 0, 7, 0, 8], np.uint16)
    ids.tofile(tmp_path / "a.bin"), np.save(tmp_path / "b.npy", ids), np.save(tmp_path / "c.npy", ids.reshape(2, 3))
    assert held(lazy.open_store(tmp_path / "a.bin", dtype="uint16", eos_token_id=0)) == [[5, 6, 0], [7, 0], [8]]
    assert held(lazy.open_store(tmp_path / "*.npy")) == [ids.tolist(), [5, 6, 0], [7, 0, 8]]
    assert oracle.rows(lazy.blocks(lazy.open_store(tmp_path / "b.npy"), 4)) == [[5, 6, 0, 7]]
    with pytest.raises(lazy.OptionError, match="does not say what type"):
        lazy.open_store(tmp_path / "a.bin")
    with pytest.raises(lazy.InputError, match="cut off or not uint64"):
        lazy.open_store(tmp_path / "a.bin", dtype="uint64")
    for name in ("train", "val"):
        write(tmp_path / "both" / f"{name}.bin", ids.tobytes())
    with pytest.raises(lazy.OptionError, match="would be mixed"):
        lazy.open_store(tmp_path / "both", dtype="uint16")


def test_only_the_chosen_rows_of_a_dataset_must_be_free_of_padding():
    padded = Dataset.from_dict({"input_ids": [[1, 2], [3, 0], [4, 5]], "attention_mask": [[1, 1], [1, 0], [1, 1]]})
    padded = concatenate_datasets([padded.flatten_indices(), padded])
    whole = padded.filter(lambda row: all(row["attention_mask"]))
    assert oracle.rows(lazy.blocks(whole, 4)) == [[1, 2, 4, 5]] * 2
    with pytest.raises(lazy.OptionError, match="hides some tokens"):
        lazy.blocks(padded.select([0, 4]), 2)
    with pytest.raises(lazy.InputError, match="was given no documents"):
        lazy.blocks(padded.filter(lambda row: False), 2)


def test_an_export_cannot_name_files_outside_its_folder(tmp_path):
    for name in ("a", "b"):
        lazy.export(Dataset.from_dict({"input_ids": [[1, 2]]}), tmp_path / name)
    manifest = json.loads((file := tmp_path / "a/hf_lazydata.json").read_text())
    shard = manifest["splits"]["train"]["shards"][0]
    assert lazy.open_store(tmp_path / "a")[0].tolist() == [1, 2]
    shard["name"] = f"../b/train/{next((tmp_path / 'b/train').glob('*.arrow')).name}"
    file.write_text(json.dumps(manifest))
    with pytest.raises(FileNotFoundError, match="no store at"):
        lazy.open_store(tmp_path / "a")
