"""What is open keeps its contents when its folder is written again, and other processes never get other ones."""

import pickle

import pyarrow as pa
import pytest

import hf_lazydata as lazy
from hf_lazydata.errors import StorageError
from tests.support.texts import write


def prepare(folder, text):
    file = write(folder / "text.txt", text)
    return lazy.prepare_parallel(folder / "prepared", source=file, target=file)


def test_a_replaced_store_is_refused_after_pickling(tmp_path):
    lazy.write_store(path := tmp_path / "store", [[1], [2]])
    store = lazy.open_store(path)
    pickled = [pickle.dumps(each) for each in (store, lazy.blocks(store, 1))]
    lazy.write_store(path, [[7], [8]], overwrite=True)
    assert [record.tolist() for record in store[reversed([0, 1])]] == [[2], [1]]
    for each in pickled:
        with pytest.raises(StorageError, match="has changed since it was opened"):
            pickle.loads(each)[0]


def test_an_open_corpus_keeps_its_pairs(tmp_path):
    corpus = prepare(tmp_path, "a b\n")
    prepare(tmp_path, "c\nd e f\n")
    assert [batch["source_length"].tolist() for batch in corpus.loader(1, "sentence")] == [[3]]
    with pytest.raises(StorageError, match="has changed"):
        pickle.loads(pickle.dumps(corpus))


def test_a_damaged_corpus_is_refused_and_prepared_again(tmp_path):
    pairs = list(prepare(tmp_path, "a b c d\n").as_dataset())
    shard = next((tmp_path / "prepared").glob("*.arrow"))
    ids = pa.ipc.open_stream(data := shard.read_bytes()).read_next_batch()["source"].values.to_numpy()
    shard.write_bytes(data.replace(ids.tobytes(), ids[::-1].tobytes()))
    with pytest.raises(StorageError, match="is damaged"):
        lazy.ParallelCorpus(tmp_path / "prepared")
    assert list(prepare(tmp_path, "a b c d\n").as_dataset()) == pairs


def test_a_corpus_with_other_buckets_is_another(tmp_path):
    pickled = pickle.dumps(prepare(tmp_path, "a b\n"))
    lazy.prepare_parallel(
        tmp_path / "prepared", source=tmp_path / "text.txt", target=tmp_path / "text.txt", bucket_width=4
    )
    with pytest.raises(StorageError, match="has changed"):
        pickle.loads(pickled)
