import copy
import random

import pyarrow as pa
import pytest

import hf_lazydata as lazy
from hf_lazydata.engines import cutting
from hf_lazydata.engines.cutting import LongDocument
from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import snapshot
from tests.support import oracle
from tests.support.engines import engine_of
from tests.support.texts import documents, sentence, write, write_jsonl
from tests.support.tokenizers import ENGINES, T5, edited, load


def in_parts(tokenizer, text, size):
    engine = engine_of(tokenizer)
    document = LongDocument(engine.cutter, size)
    data = text.encode()
    parts = [*document.add(data[: len(data) // 2]), *document.add(data[len(data) // 2 :]), document.rest(last=True)]
    ids, _ = engine.encode(pa.array([part.data.decode() for part in parts], pa.large_string()))
    return len(parts), [id for row, part in enumerate(parts) for id in ids[row][part.skip :].tolist()]


@pytest.mark.parametrize("name", ENGINES)
def test_parts_give_the_ids_of_the_whole(name):
    text = sentence(random.Random(0), 8000, extra=["</s>", "\r\n", " " * 40, "\n" * 9, "7" * 90, "z" * 130])
    count, ids = in_parts(load(name), text, 1)
    assert count > 50
    assert ids == oracle.ids(load(name), text)


def test_no_cut_where_a_token_could_span_a_space():
    def edit(config):
        merges = [["▁", "a"], ["▁a", "b"], ["▁ab", "▁ab"]]
        vocab = {entry: id for entry, id in config["model"]["vocab"].items() if id < 259 or len(entry) == 1}
        config["model"].update(vocab=vocab | {a + b: 1000 + id for id, (a, b) in enumerate(merges)}, merges=merges)

    tokenizer = edited("llama2", edit)
    for text in (" ab" * 3000, "x" + " ab" * 3000):
        assert in_parts(tokenizer, text, 1)[1] == oracle.ids(tokenizer, text)


def test_no_cut_inside_a_long_added_token(tiny):
    tokenizer = copy.deepcopy(tiny)
    token = "<" + "the keeper " * 20 + ">"
    tokenizer.add_tokens([token])
    text = f"{token} and so on " * 100
    count, ids = in_parts(tokenizer, text, 1)
    assert count > 5 and ids == oracle.ids(tokenizer, text)


@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_a_document_of_many_batches(gpt2, tmp_path, kind):
    text = "".join(documents(0, 3000)) * 22 + "\u088f's end"
    assert len(text.encode()) > 6_000_000
    path = write(tmp_path / "a.txt", text) if kind == "txt" else write_jsonl(tmp_path / "a.jsonl", ["x", text, "y"])
    store = lazy.tokenize(path, gpt2, piece_size="5MB")
    stream = lazy.blocks(store, 2**24, drop_last=False).with_format("numpy")[0]["input_ids"].tolist()
    expected = [*oracle.ids(gpt2, text), 50256]
    assert stream == (expected if kind == "txt" else [87, 50256, *expected, 88, 50256])
    assert len(store) == (1 if kind == "txt" else 3)


def test_the_reference_cuts_long_texts_too():
    text = "".join(documents(0, 3500))
    ids = Engine(snapshot(load(T5)))._by_reference(pa.array([text, "short"], pa.large_string()))
    assert len(text) > 2**18 and ids[0].tolist() == oracle.ids(load(T5), text)


def test_a_text_with_nowhere_to_cut_is_refused_past_the_limit(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "MAX_UNCUT_BYTES", 1_000_000)
    with pytest.raises(lazy.LazyDataError, match=r"solid.txt.*no word end"):
        lazy.tokenize(write(tmp_path / "solid.txt", "=" * 5_000_000), tiny)
