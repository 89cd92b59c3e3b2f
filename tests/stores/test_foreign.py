"""GLM and Megatron stores, against what those systems wrote and read."""

import json
import os
import pickle
import shutil
import struct
import tracemalloc

import numpy as np
import pytest

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import DATA, write

GLM = json.loads((DATA / "glm_lazy/expected.json").read_text())
MEGATRON = json.loads((DATA / "megatron/expected.json").read_text())


def plain(records):
    return [record if isinstance(record, str) else record.tolist() for record in records]


def glm(folder, data, lengths, protocol=4):
    write(folder / "text", data)
    write(folder / "text.len.pkl", pickle.dumps(lengths, protocol))
    return folder


@pytest.mark.parametrize("name", [name for name in GLM if "/" in name])
@pytest.mark.parametrize("in_memory", [False, True])
def test_glm(name, in_memory):
    folder, field = name.split("/")
    known = GLM[name]
    store = lazy.open_store(f"{DATA}/glm_lazy/{folder}/", field=field, dtype=known["dtype"], in_memory=in_memory)
    items = known["items"]
    assert (plain(store), store.lengths.tolist()) == (items, known["lens"])
    assert plain(store.fraction(2 / 3)) == items[: known["half_load_len"]]
    assert plain([store[-len(items)]]) == items[:1]
    for part in (slice(1, 4), slice(0, 5, 2), slice(2, 2), slice(None, None, -1), slice(-99, 99), slice(-99, -99, -1)):
        assert plain(store[part]) == items[part] and store[part].lengths.tolist() == known["lens"][part]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_long_length_lists_never_become_python_lists(tmp_path, protocol):
    lengths = [0, 1, 300] * 100_000 + [70_000]
    glm(tmp_path, b"", lengths, protocol)
    os.truncate(tmp_path / "text", sum(lengths))
    tracemalloc.start()
    store = lazy.open_store(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert store.lengths.tolist() == lengths and peak < 16 * len(lengths)


def test_offsets_past_four_gigabytes(tmp_path):
    with (glm(tmp_path, b"", [2**32 + 5, 3]) / "text").open("r+b") as file:
        file.seek(2**32 + 5)
        file.write(b"end")
    assert lazy.open_store(tmp_path)[1] == "end"


def test_a_store_of_no_records(tmp_path):
    assert list(lazy.open_store(glm(tmp_path, b"", []))) == []


def test_no_pickled_object_is_loaded(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for lengths in ([1, Payload()], Payload(), [[1]], ["1"], [1.0], [-1, 2], {1: 1}, np.array([1])):
        with pytest.raises(lazy.LazyDataError, match="not a plain list of lengths"):
            lazy.open_store(glm(tmp_path, b"a", lengths))
    assert not (tmp_path / "ran").exists()


def test_glm_mistakes(tmp_path):
    with pytest.raises(lazy.LazyDataError, match="pass dtype='int32'"):
        lazy.open_store(DATA / "glm_lazy/tokens.lazy")
    with pytest.raises(lazy.LazyDataError, match=r"\['prompt', 'text'\]"):
        lazy.open_store(DATA / "glm_lazy/tokens.lazy", field="mask")
    with pytest.raises(lazy.LazyDataError, match="has 4 bytes, but its lengths add up to 5"):
        lazy.open_store(glm(tmp_path, b"abcd", [2, 3]))
    store = lazy.open_store(glm(tmp_path, b"a\xffok", [2, 2]))
    with pytest.raises(lazy.LazyDataError, match="record 0: byte 1 is not valid"):
        store[0]
    assert store[1] == "ok"
    with pytest.raises(FileNotFoundError, match="no store at"):
        lazy.open_store(tmp_path / "wiki.json")


@pytest.mark.parametrize("name", MEGATRON)
@pytest.mark.parametrize("suffix", ["", ".bin", ".idx"])
def test_megatron(name, suffix):
    store, known = lazy.open_store(DATA / f"megatron/{name}{suffix}"), MEGATRON[name]
    assert (plain(store), store.dtype, store.lengths.tolist()) == tuple(
        known[key] for key in ("sequences", "dtype", "sequence_lengths")
    )


def test_an_empty_megatron_pair(tmp_path):
    write(tmp_path / "a.bin", b"")
    write(tmp_path / "a.idx", struct.pack("<9sQBQQq", b"MMIDIDX", 1, 8, 0, 1, 0))
    assert len(lazy.open_store(tmp_path / "a")) == 0


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        ("bin", lambda data: data[:-4], "lists 48 bytes, but the .bin file has 44"),
        ("idx", lambda data: data[:-3], "has 135 bytes"),
        ("idx", lambda data: b"X" + data[1:], "not a Megatron index"),
        ("idx", lambda data: data[:9] + b"\2" + data[10:], "version 2"),
        ("idx", lambda data: data[:34] + b"\4" + data[35:], "disagree with its offsets"),
    ],
)
def test_a_damaged_megatron_pair(tmp_path, suffix, change, message):
    folder = shutil.copytree(DATA / "megatron", tmp_path / "copy")
    write(folder / f"int32.{suffix}", change((folder / f"int32.{suffix}").read_bytes()))
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.open_store(folder / "int32")


def test_a_megatron_corpus_becomes_a_dataset():
    store, sequences = lazy.open_store(DATA / "megatron/merged"), MEGATRON["merged"]["sequences"]
    stream = [id for sequence in sequences for id in sequence]
    blocks = pickle.loads(pickle.dumps(lazy.blocks(store, 5)))
    assert oracle.rows(blocks) == blocks["labels"][:] == [stream[at : at + 5] for at in range(0, 20, 5)]
    assert lazy.inspect(blocks).tokens_dropped == {"last_partial_block": 4}
    assert oracle.rows(lazy.lines(store[1::2], 3)) == [sequence[:3] for sequence in sequences[1::2]]


def test_a_rewritten_store_gives_new_rows(tmp_path):
    for ids in ([1, 2], [3, 4]):
        store = lazy.open_store(glm(tmp_path / "a.lazy", np.array(ids, "int32").tobytes(), [2]), dtype="int32")
        assert oracle.rows(lazy.lines(store, 2)) == oracle.rows(lazy.blocks(store, 2).map(dict)) == [ids]
