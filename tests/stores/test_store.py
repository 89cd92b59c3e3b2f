import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from operator import getitem

import numpy as np
import pytest

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import DATA, documents, write, write_jsonl
from tests.support.tokenizers import BERT, load

TEXTS = [*documents(0, 80), *documents(1, 3, words=3000), *documents(2, 20)]


@pytest.fixture
def tokenized(tmp_path, tiny):
    """Across many shards, with documents that span several."""
    path = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny, max_shard_size=2000, piece_size=5000).path
    return path, [[*tiny(text)["input_ids"], tiny.eos_token_id] for text in TEXTS]


@pytest.mark.parametrize("in_memory", [False, True])
def test_every_way_of_reading(tokenized, in_memory):
    path, documents = tokenized
    rng = random.Random(0)
    whole = lazy.open_store(path, in_memory=in_memory)
    for part in (slice(None), slice(30, 90), slice(81, 82)):
        store, expected = whole[part], documents[part]
        stream = [id for document in expected for id in document]
        assert [record.tolist() for record in store] == expected and store.lengths.tolist() == [*map(len, expected)]
        indices = [rng.randrange(-len(store), len(store)) for _ in range(50)]
        assert [each.tolist() for each in store[np.array(indices)]] == [expected[index] for index in indices]
        for _ in range(100):
            start, stop = sorted(rng.randint(0, len(stream)) for _ in range(2))
            assert store.tokens(start, stop).tolist() == stream[start:stop]
        assert oracle.rows(lazy.blocks(store, 10**6, drop_last=False)) == [stream]
        assert not any(array.flags.writeable for array in (*store, store.tokens(0, len(stream)), store.lengths))
        for outside in (lambda store: store[len(store)], lambda store: store.tokens(0, store.num_tokens + 1)):
            with pytest.raises(IndexError):
                outside(store)


@pytest.mark.parametrize("method", ["threads", "fork", "spawn"])
def test_many_readers_at_once(method):
    store = lazy.open_store(DATA / "glm_lazy/strings.lazy")[1:]
    assert len(pickle.dumps(store)) < 500
    indices = [random.Random(seed).choices(range(6), k=2000) for seed in range(4)]
    with ThreadPoolExecutor(4) if method == "threads" else multiprocessing.get_context(method).Pool(2) as pool:
        starmap = getattr(pool, "starmap", lambda function, items: pool.map(function, *zip(*items, strict=True)))
        found = list(starmap(getitem, [(store, each) for each in indices]))
    assert found == [[list(store)[index] for index in each] for each in indices]


@pytest.mark.parametrize("count", [3, 2000])
def test_windows(tmp_path, count):
    rng = random.Random(0)
    rows = [[n] * rng.randint(0, 9) for n in range(300)]
    lazy.write_store(tmp_path / "s", rows, max_shard_size=2000)
    indices = np.array([299, *rng.choices(range(300), k=count)])
    for chosen in (indices, indices[indices % 60 < 20]):
        found, lengths = lazy.open_store(tmp_path / "s").column().windows(chosen, 9)
        assert [row[:n].tolist() for row, n in zip(found, lengths, strict=True)] == [rows[i] for i in chosen]


def test_map_fn_and_tokenizer():
    path, tokenizer = DATA / "glm_lazy/strings.lazy", load(BERT)
    texts = list(lazy.open_store(path))
    assert list(lazy.open_store(path, map_fn=len)[1:3]) == [*map(len, texts[1:3])]
    store = pickle.loads(pickle.dumps(lazy.open_store(path, map_fn=str.title, tokenizer=tokenizer)))
    assert [ids.tolist() for ids in store] == [tokenizer(text.title())["input_ids"] for text in texts]
    with pytest.raises(lazy.LazyDataError, match="stored integer ids"):
        lazy.blocks(store, 4)


def test_writing_several_fields(tmp_path):
    records = [{"text": text, "ids": [*range(len(text))], "scores": np.ones(2, "float32")} for text in ["", *TEXTS]]
    lazy.write_store(tmp_path / "s", iter(records), dtype={"ids": "uint16"}, max_shard_size=5000)
    stores = {field: lazy.open_store(tmp_path / "s", field=field) for field in records[0]}
    assert list(stores["text"]) == ["", *TEXTS] and stores["text"].lengths[1] == len(TEXTS[0].encode())
    assert [ids.tolist() for ids in stores["ids"]] == [record["ids"] for record in records]
    assert (stores["ids"].dtype, stores["scores"].dtype) == ("uint16", "float32")


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([[1], [70_000]], "Record 1, field 'input_ids': 70000 does not fit uint16"),
        ([[1], [0.5]], "does not fit"),
        ([np.eye(2)], "2 dimensions"),
        ([{"a": "x"}, {"b": "y"}], "Record 1 has the fields"),
        ([{"a": "x"}, {"a": [1]}], "the field holds text"),
        (["\ud800"], "surrogates"),
        ([], "no records"),
    ],
)
def test_a_failed_write_leaves_the_old_store(tmp_path, records, message):
    lazy.write_store(tmp_path / "out/s", ["old"])
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.write_store(tmp_path / "out/s", records, dtype="uint16", overwrite=True)
    assert list(lazy.open_store(tmp_path / "out/s")) == ["old"] and len(list((tmp_path / "out").iterdir())) == 1


def test_overwriting(tmp_path):
    lazy.write_store(tmp_path / "s", ["old"])
    with pytest.raises(FileExistsError, match="overwrite=True"):
        lazy.write_store(tmp_path / "s", ["new"])
    lazy.write_store(tmp_path / "s", ["new"], overwrite=True)
    write(tmp_path / "s/notes.txt", "mine")
    with pytest.raises(FileExistsError, match="did not write"):
        lazy.write_store(tmp_path / "s", ["newer"], overwrite=True)
    assert list(lazy.open_store(tmp_path / "s")) == ["new"]
    write(tmp_path / "s/00000.arrow", "cut")
    with pytest.raises(OSError, match="missing or cut"):
        lazy.open_store(tmp_path / "s")


@pytest.mark.parametrize("value", [2049, 70000, 1e9])
def test_floats_take_no_value_that_they_would_change(tmp_path, value):
    with pytest.raises(lazy.InputError, match="does not fit float16"):
        lazy.write_store(tmp_path / "store", [[value]], dtype="float16")


def test_an_empty_first_array_names_no_type(tmp_path):
    lazy.write_store(tmp_path / "store", [np.array([]), [1, 2]])
    assert lazy.open_store(tmp_path / "store").dtype == np.int32
