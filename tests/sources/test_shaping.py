"""filters=, text_template=, keep_columns= and eos_token=, and iterables as input."""

import itertools
import pickle

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from datasets import Dataset, IterableDataset, load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.records import held, records, saved, stored, texts_of
from tests.support.reports import balances
from tests.support.texts import write

ROWS = records(700)
KINDS = ["jsonl", "jsonl.gz", "json", "csv", "parquet", "dataset", "generator"]


def given(tmp_path, kind, rows=ROWS):
    if kind in ("dataset", "generator"):
        return Dataset.from_list(rows) if kind == "dataset" else (dict(row) for row in rows)
    return write(tmp_path / f"a.{kind}", saved(rows, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_a_filter_a_template_and_kept_columns_on_every_format(tmp_path, tiny, kind):
    options = {"text_template": "{title} {{{id}}}\n\n{text}", "keep_columns": ["id", "title"]}
    store = lazy.tokenize(given(tmp_path, kind), tiny, filters=[("score", ">=", 3)], **options)
    kept = [row for row in ROWS if row["score"] >= 3]
    assert held(store) == stored(tiny, ["{title} {{{id}}}\n\n{text}".format(**row) for row in kept])
    assert store.report.documents_dropped == {"filtered": len(ROWS) - len(kept)}
    lines = lazy.lines(store, 500, shuffle_seed=1)
    balances(lines)
    assert all(f"{row['title']} {{{row['id']}}}" in tiny.decode(row["input_ids"]) for row in lines)
    passage = lazy.inspect(store).row(9).passages[0]
    assert int(passage.columns["id"]) == kept[9]["id"] and f"id={kept[9]['id']}" in str(lazy.inspect(store).row(9))
    if kind not in ("json", "csv"):
        assert passage.first_line == kept[9]["id"] + (kind not in ("dataset", "generator"))


@pytest.mark.parametrize(
    "filters",
    [
        [("id", ">=", 250), ("id", "<", 420)],
        [[("id", "<", 30)], [("title", "in", {"News", "x"}), ("score", "!=", 1.5)]],
        [("id", "not in", [1, 2, 699])],
        (pc.field("score") * 2 > pc.field("id")) | (pc.utf8_length(pc.field("text")) > 150),
    ],
)
def test_filters_mean_what_they_do_in_datasets(tmp_path, tiny, filters):
    file = given(tmp_path, "parquet")
    expected = load_dataset("parquet", data_files=file, filters=filters, split="train")
    for path in (file, given(tmp_path, "jsonl")):
        store = lazy.tokenize(path, tiny, filters=filters)
        assert held(store) == stored(tiny, expected["text"]) and store.report.documents_read == len(ROWS)
        assert lazy.inspect(store).row(-1).passages[0].first_line == expected[-1]["id"] + 1
    stream = load_dataset("lm_lines", data_files=file, tokenizer=tiny, block_size=9, filters=filters, streaming=True)
    assert oracle.rows(stream["train"]) == oracle.lines(tiny, expected["text"], 9)


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
@pytest.mark.parametrize("filters", [[("meta.lang", "==", "de")], pc.field("meta", "lang") == "de"])
def test_nested_columns_and_nulls(tmp_path, tiny, kind, filters):
    langs = ["de", "en", None, "de", "de"]
    rows = [
        {"a": f"a{n}" if n else None, "b": "b" if n < 4 else None, "meta": {"lang": x}} for n, x in enumerate(langs)
    ]
    store = lazy.tokenize(given(tmp_path, kind, rows), tiny, filters=filters, text_template="{a}|{b}")
    assert held(store) == stored(tiny, ["|b", "a3|b", "a4|"])


def test_kept_columns_stay_with_their_documents_and_are_never_stale(tmp_path, tiny):
    for first in (1, 7):
        rows = [{"text": text, "id": first + n} for n, text in enumerate(["a", " ", None, "b"])]
        lines = lazy.lines(lazy.tokenize(given(tmp_path, "jsonl", rows), tiny, keep_columns="id"), 8)
        assert list(pickle.loads(pickle.dumps(lines))["id"]) == [first, first + 3]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{"filters": [("scor", ">", 1)]}, {"text_template": "{scor}"}, {"keep_columns": "scor"}]
)
def test_a_misspelt_column_is_an_error(tmp_path, tiny, kind, options):
    with pytest.raises(lazy.InputError, match="no column 'scor'"):
        lazy.tokenize(given(tmp_path, kind), tiny, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": "score > 3"}, "filters cannot be read"),
        ({"filters": []}, "filters cannot be read"),
        ({"filters": [("score", "in", [])]}, "the list for 'score' is empty"),
        ({"filters": [("score", "~", 3)]}, "filters cannot be read"),
        ({"filters": [("title", ">", 3)]}, r"a\.jsonl, line 1: filters= cannot be applied"),
        ({"text_template": "{text!r}"}, "must name columns"),
        ({"text_template": "plain"}, "must name columns"),
        ({"eos_token": "<nothing>"}, "is no token of"),
    ],
)
def test_refusals(tmp_path, tiny, options, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.tokenize(given(tmp_path, "jsonl"), tiny, **options)


def test_plain_text_has_no_columns(tmp_path, tiny):
    text = write(tmp_path / "a.txt", "words")
    for files, message in ((text, "does not apply to text"), ([given(tmp_path, "jsonl"), text], "it is plain text")):
        with pytest.raises(lazy.LazyDataError, match=message):
            lazy.tokenize(files, tiny, filters=[("score", ">", 1)])


def test_another_token_ends_documents(tmp_path, gpt2):
    file, end = given(tmp_path, "jsonl"), gpt2.convert_tokens_to_ids("!")
    lazy.tokenize(file, gpt2)
    stream = [id for text in texts_of(ROWS) for id in [*oracle.ids(gpt2, text), end]]
    for streaming in (False, True):
        options = {"block_size": 50, "eos_token": "!", "drop_last": False, "streaming": streaming, "split": "train"}
        blocks = load_dataset("lm_blocks", data_files=file, tokenizer=gpt2, **options)
        assert [id for row in oracle.rows(blocks) for id in row] == stream


def test_chats_and_pairs_are_filtered(tmp_path, gpt2):
    rows = [{"prompt": f"q{n}", "completion": f" a{n}", "score": n} for n in range(4)]
    file, filters = given(tmp_path, "jsonl", rows), [("score", ">", 1)]
    for data in (file, iter(rows)):
        chats = lazy.tokenize_chats(data, gpt2, filters=filters)
        assert held(chats) == stored(gpt2, ["q2 a2", "q3 a3"]) and chats.report.documents_dropped == {"filtered": 2}
    sides = {"data_files": file, "source_column": "prompt", "target_column": "completion"}
    assert len(lazy.prepare_parallel(None, **sides)) == 4
    corpus = lazy.prepare_parallel(None, **sides, filters=filters)
    assert (len(corpus), corpus.statistics.num_filtered) == (2, 2)


def test_an_iterable_is_known_by_what_it_gives(tiny):
    rows = records(3000)

    def generate():
        yield from rows

    stream = IterableDataset.from_generator(generate)
    assert held(lazy.tokenize(stream, tiny, num_proc=2)) == stored(tiny, texts_of(rows))
    assert lazy.tokenize(texts_of(rows), tiny).report.jobs_run == 0
    rows[-1]["text"] = "changed"
    store = lazy.tokenize(stream, tiny)
    assert held(store) == stored(tiny, texts_of(rows)) and store.report.jobs_run == 1 < store.report.jobs


def test_texts_and_paths_are_told_apart(tmp_path, tiny):
    write(tmp_path / "my notes.txt", "from a file")
    for paths in ([str(tmp_path / "my notes.txt")], tmp_path.glob("*.txt"), map(str, tmp_path.glob("*.txt"))):
        assert held(lazy.tokenize(paths, tiny)) == stored(tiny, ["from a file"])
    for texts in (["two words", "one"], iter(["two words", "one"])):
        assert held(lazy.tokenize(texts, tiny)) == stored(tiny, ["two words", "one"])
    assert held(lazy.tokenize(iter(["one", "/"]), tiny)) == stored(tiny, ["one", "/"])
    for missing in (["no such.jsonl"], [f"{tmp_path}/my folder"], iter(["no.jsonl"])):
        with pytest.raises(lazy.LazyDataError, match="No file matches"):
            lazy.tokenize(missing, tiny)
    assert held(lazy.tokenize(itertools.repeat("no end"), tiny, max_tokens=1)) == stored(tiny, ["no end"])
    with pytest.raises(lazy.InputError, match="row 1: the record is a int"):
        lazy.tokenize(iter(["a b", 3]), tiny)
    assert lazy.tokenize(iter(["a b", 3]), tiny, on_bad_records="skip").report.documents_dropped == {"bad_record": 1}


@pytest.mark.parametrize(("kind", "line"), [("csv", 9), ("jsonl", 8)])
def test_a_value_that_cannot_be_compared_is_a_bad_record(tmp_path, tiny, kind, line):
    rows = [{"text": f"text {n}", "score": "n/a" if n == 7 else n} for n in range(20)]
    file, filters = given(tmp_path, kind, rows), [("score", ">", 4)]
    with pytest.raises(lazy.InputError, match=f"line {line}: filters= cannot be applied .*n/a"):
        lazy.tokenize(file, tiny, filters=filters)
    store = lazy.tokenize(file, tiny, filters=filters, on_bad_records="skip")
    assert held(store) == stored(tiny, texts_of(rows[5:7] + rows[8:]))
    assert store.report.documents_dropped == {"bad_record": 1, "filtered": 5}


@pytest.mark.parametrize("filters", [[("lang", "!=", "en")], [("lang", "<", "e")], pc.field("lang").is_null()], ids=str)
def test_an_empty_cell_is_a_null(tmp_path, tiny, filters):
    rows = [{"text": text, "lang": lang} for text, lang in zip("abc", ["en", "de", None], strict=True)]
    found, known = (lazy.tokenize(given(tmp_path, kind, rows), tiny, filters=filters) for kind in ("csv", "parquet"))
    assert held(found) == held(known) and len(known) == 1


def test_what_pandas_and_parquet_bring(tmp_path, tiny):
    rows = [{"title": float("nan"), "text": "a"}, {"title": "T", "text": "b"}]
    assert held(lazy.tokenize(rows, tiny, text_template="{title}{text}")) == stored(tiny, ["a", "Tb"])
    with pytest.raises(lazy.InputError, match="mixed types"):
        lazy.tokenize(pd.DataFrame({"text": ["a", "b"], "x": [1, "a"]}), tiny)
    table = pa.table({"text": ["a"], "tags": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))})
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(lazy.InputError, match="no type in datasets"):
        lazy.tokenize(tmp_path / "a.parquet", tiny, keep_columns="tags")


def test_an_exported_store_has_its_kept_columns(tmp_path, tiny):
    store = lazy.tokenize(given(tmp_path, "jsonl"), tiny, keep_columns="id").select([5, 2, 600])
    lazy.export(store, tmp_path / "out", format="parquet")
    assert load_dataset(str(tmp_path / "out"), split="train").to_dict() == {"input_ids": held(store), "id": [5, 2, 600]}
    lazy.export(store, tmp_path / "flat", format="olmo")
    assert held(lazy.open_store(tmp_path / "flat")) == held(store)
