import copy
import json
import random

import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.reports import balances
from tests.support.texts import DATA, documents, write, write_jsonl
from tests.support.tokenizers import BERT, ENGINES, ROBERTA, load

TEXTS = [*documents(0, 60), "", " \n", "\u200b", "ends with </s>", *documents(1, 2, words=2000), "last"]
CASES = json.loads((DATA / "text_dataset/expected.json").read_text())["cases"]


@pytest.mark.filterwarnings("ignore:This sequence already has")
@pytest.mark.parametrize("name", ENGINES)
def test_rows_equal_the_obvious_ones(tmp_path, name):
    tokenizer = load(name)
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tokenizer, max_shard_size=3000, piece_size=4000)
    assert max(path.stat().st_size for path in store.shards) <= 3000
    for mode in ["block", "none"] + (["document"] if name != BERT else []):
        for size, drop_last in [(7, True), (64, False), (1500, True)]:
            dataset = lazy.blocks(store, size, special_tokens=mode, drop_last=drop_last)
            assert oracle.rows(dataset) == oracle.blocks(tokenizer, TEXTS, size, mode, drop_last)
            assert dataset.column_names == (["input_ids", "labels"] if mode == "document" else ["input_ids"])
            balances(dataset)
    default = "block" if name in (BERT, ROBERTA) else "document"
    assert oracle.rows(lazy.blocks(store, 32)) == oracle.blocks(tokenizer, TEXTS, 32, default)
    for size in (3, 20, 1500, 10**6):
        dataset = lazy.lines(store, size)
        assert oracle.rows(dataset) == oracle.lines(tokenizer, TEXTS, size)
        report = balances(dataset)
    assert report.tokens_read == sum(len(oracle.ids(tokenizer, text)) for text in oracle.kept(tokenizer, TEXTS))


def test_lines_truncate_on_the_tokenizers_side(tmp_path):
    tokenizer = copy.deepcopy(load(BERT))
    path = write_jsonl(tmp_path / "a.jsonl", TEXTS)
    for tokenizer.truncation_side in ("right", "left"):
        store = lazy.tokenize(path, tokenizer, max_shard_size=1000)
        assert oracle.rows(lazy.lines(store, 9)) == oracle.lines(tokenizer, TEXTS, 9)


@pytest.mark.parametrize("seed", range(6))
def test_rows_do_not_depend_on_workers_pieces_or_shards(tiny, tmp_path, seed):
    rng = random.Random(seed)
    book, records = "".join(documents(seed, 300)), documents(seed, 100)
    files = [write(tmp_path / "a.txt", book.replace("\n", "\r\n")), write_jsonl(tmp_path / "b.jsonl", records)]
    sizes = {"piece_size": rng.randint(500, 9000), "max_shard_size": rng.randint(1000, 9000)}
    store = lazy.tokenize(files, tiny, num_proc=rng.choice([None, 1, 2, 3]), **sizes)
    assert store.report.jobs > 3 and len(store) == 101
    assert oracle.rows(lazy.blocks(store, 50)) == oracle.blocks(tiny, [book, *records], 50)
    assert oracle.rows(lazy.lines(store, 5000)) == oracle.lines(tiny, [book, *records], 5000)


@pytest.mark.parametrize("case", [c for c in CASES if c["file"] == "input.txt" and c["kind"] != "stream"])
def test_the_answers_of_text_dataset(case):
    options = {"data_files": str(DATA / "text_dataset/input.txt"), "tokenizer": load(case["model"]), "split": "train"}
    options["block_size"] = case["block_size"]
    if case["kind"] == "line":
        assert oracle.rows(load_dataset("lm_lines", **options)) == case["examples"]
    elif case["examples"]:
        assert oracle.rows(load_dataset("lm_blocks", special_tokens="block", **options)) == case["examples"]
    else:
        with pytest.raises(ValueError, match=r"fewer than the .* of one block"):
            load_dataset("lm_blocks", special_tokens="block", **options)


def test_the_report_gives_each_reason(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", ["one two three", "", " ", None, "\u200b", "four"])
    store = lazy.tokenize(path, load(BERT))
    assert store.report.documents_dropped == {"blank": 2, "null": 1, "no_tokens": 1}
    assert balances(lazy.lines(store, 4)).tokens_dropped == {"truncated": 1}
    report = balances(lazy.blocks(store, 4))
    assert (report.tokens_read, report.special_tokens_added) == (4, 5)
    assert report.tokens_dropped == {"last_partial_block": 1}
    assert "6 read = 2 kept + 4 dropped (2 blank, 1 null, 1 no tokens)" in str(report)
