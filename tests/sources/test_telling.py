"""A file is read as what it is, or refused with its cause and the option that reads it."""

import json
import pickle
import random

import pytest
from datasets import Dataset, load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.formats import PACKERS, arrow, delimited, parquet, wet
from tests.support.texts import documents, jsonl, write

TEXTS = ["The tide turns at six.", "A rope lies\nby the café.", "fog"]
RECORDS = [{"id": index, "text": text} for index, text in enumerate(TEXTS)]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 123456\n"


@pytest.fixture
def docs(tmp_path, tiny, monkeypatch):
    """Writes a file and gives its documents, the same stored and streamed."""
    monkeypatch.chdir(tmp_path)

    def found(name, data, **options):
        write(tmp_path / name, data)
        stored = oracle.rows(lazy.lines(lazy.tokenize(name, tiny, **options), 10**6))
        assert stored == oracle.rows(lazy.lines(lazy.tokenize(name, tiny, streaming=True, **options), 10**6))
        return [tiny.decode(ids[1:]) for ids in stored]

    return found


def indented(value):
    return json.dumps(value, indent=2)


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("wiki_00", jsonl(TEXTS), {}),
        ("a.jl", b"\xef\xbb\xbf" + jsonl(TEXTS), {}),
        ("RC_2019-01.zst", PACKERS["zst"](jsonl(TEXTS, "body")), {"text_column": "body"}),
        ("a.txt", jsonl(TEXTS), {"text_column": "text"}),
        ("a.txt", jsonl(TEXTS), {"input_format": "json"}),
        ("dump", b"{broken\n" + jsonl(TEXTS), {"on_bad_records": "skip"}),
        ("dump", json.dumps(RECORDS), {}),
        *[("a.json", pack(jsonl(TEXTS)), {}) for pack in PACKERS.values()],
        ("000000_0", parquet(TEXTS), {}),
        ("a.csv", parquet(TEXTS), {}),
        ("a.bin", arrow(TEXTS), {}),
        ("part-00000", delimited(TEXTS), {"input_format": "csv"}),
        ("a.jsonl", json.dumps(RECORDS), {}),
        ("a.json", "".join(map(indented, RECORDS)), {}),
        ("a.jsonl", "\r\n".join(map(indented, RECORDS)), {}),
        ("a.json", indented({"about": {"data": 1}, "data": RECORDS, "more": [1]}), {"field": "data"}),
        ("a.json", json.dumps({"data": {"id": [1, 2, 3], "text": TEXTS}}), {"field": "data"}),
        ("a.json", json.dumps({"data": TEXTS}), {"field": "data"}),
        ("a.json", indented([{"doc": {"Text": text}} for text in TEXTS]), {"text_column": "doc.text"}),
        ("a.jsonl", jsonl(TEXTS, "doc.text"), {"text_column": "doc.text"}),
        ("a.warc.wet.gz", PACKERS["gz"](wet(TEXTS)), {}),
        ("crawl", wet(TEXTS), {}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_what_is_read(docs, name, data, options):
    assert docs(name, data, **options) == TEXTS


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.txt", POINTER, {}, "git lfs pull"),
        ("a.parquet", POINTER, {"on_bad_records": "skip"}, "git lfs pull"),
        ("a.txt", jsonl(TEXTS), {}, "input_format='json'"),
        ("part-00000", delimited(TEXTS), {}, "input_format='csv'"),
        ("a.txt", TEXTS[0].encode("utf-16-le"), {}, "encoding='utf-16-le'"),
        ("a.txt", "привет всему миру".encode("utf-16-be"), {}, "encoding='utf-16-be'"),
        ("a.txt", "灯台の光".encode("utf-16"), {"on_bad_records": "skip"}, "encoding='utf-16'"),
        ("a.txt", TEXTS[0].encode("utf-32"), {}, "encoding='utf-32'"),
        ("a.txt", random.Random(0).randbytes(5000), {}, "is binary"),
        ("a.txt", random.Random(0).randbytes(5000), {"encoding": "latin-1"}, "is binary"),
        ("paper", b"%PDF-1.7 and more", {}, "is binary"),
        ("a.json", indented({"data": RECORDS}), {}, "Pass field='data'"),
        ("a.json", indented({"data": RECORDS}), {"field": "rows"}, r"no field 'rows' \(fields: 'data'\)"),
        ("a.json", indented({"data": RECORDS})[:-30], {"field": "data"}, "cut off"),
        ("a.json", indented({"data": 7}), {"field": "data"}, "holds no list"),
        ("a.jsonl", json.dumps({"doc": {"text": "a"}}), {}, "Pass text_column='doc.text'"),
        ("a.jsonl", json.dumps({"doc": {"body": "a"}}), {"text_column": "doc.text"}, "columns: 'doc.body'"),
        ("a.warc", wet(TEXTS).replace(b"conversion", b"response"), {}, "raw responses"),
        ("a.wet", wet(TEXTS)[:-6], {}, "line 2[0-9]: the file is cut off"),
        ("a.txt", "prose", {"text_column": "body"}, "text_column='body' does not apply to text"),
        ("a.jsonl", jsonl(TEXTS), {"sample_by": "paragraph"}, "does not apply to jsonl"),
        ("a.jsonl", jsonl(TEXTS), {"quoting": 3}, "quoting='none' does not apply"),
        ("a.csv", delimited(TEXTS), {"field": "data"}, "does not apply to csv"),
        ("a.parquet", parquet(TEXTS), {"encoding": "cp1252"}, "does not apply to parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_is_refused(docs, name, data, options, message):
    with pytest.raises(lazy.LazyDataError, match=message) as caught:
        docs(name, data, **options)
    assert "binary" not in message or "encoding=" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.txt", {"input_format": "text"}), ("settings.js", {}), ("a.json", {"input_format": "text"})],
)
def test_json_can_be_the_text(docs, name, options):
    assert docs(name, data := jsonl(TEXTS).decode(), **options) == [data]


@pytest.mark.parametrize(
    "text", ["{Intro}\nprose", "[1] A note.", "PAR1 is a gene", "BZh9 is not", "text, and more", "a\0b"]
)
def test_text_that_only_starts_like_something_else(docs, text):
    assert docs("notes", text) == [text]


def test_an_option_needs_to_apply_to_one_split(tmp_path, tiny):
    files = {"train": write(tmp_path / "a.jsonl", jsonl(TEXTS, "body")), "test": write(tmp_path / "a.txt", "one\ntwo")}
    splits = load_dataset("lm_lines", data_files=files, tokenizer=tiny, block_size=99, text_column="body")
    assert [len(each) for each in splits.values()] == [3, 2]
    with pytest.raises(lazy.OptionError, match="field='data' does not apply to text"):
        load_dataset("lm_lines", data_files=files["test"], tokenizer=tiny, block_size=99, field="data")
    with pytest.raises(lazy.OptionError, match="does not apply to dataset"):
        lazy.tokenize(Dataset.from_dict({"text": TEXTS}), tiny, sample_by="line")


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "arrow", "Dataset"])
def test_a_nested_column(tmp_path, tiny, kind):
    texts = documents(0, 300)
    dataset = Dataset.from_list([{"a": {"n": 1, "doc": {"text": text, "url": "x"}}} for text in texts])
    {"jsonl": dataset.to_json, "parquet": dataset.to_parquet}.get(kind, dataset.save_to_disk)(tmp_path / kind)
    data = dataset if kind == "Dataset" else tmp_path / kind
    assert oracle.rows(lazy.lines(lazy.tokenize(data, tiny, text_column="a.doc.text"), 99)) == oracle.lines(
        tiny, texts, 99
    )
    with pytest.raises(lazy.InputError, match=r"'a\.doc\.url'"):
        lazy.tokenize(data, tiny, text_column="a.doc.body")


def test_lines_are_traced_by_what_a_file_is(tmp_path, tiny):
    write(tmp_path / "corpus/a", jsonl(TEXTS))
    write(tmp_path / "corpus/b.wet", data := wet(TEXTS))
    starts = [number for number, line in enumerate(data.split(b"\n"), 1) if line.startswith(b"WARC/")][1:]
    seen = lazy.inspect(lazy.tokenize(tmp_path / "corpus", tiny))
    passages = [seen.row(row).passages[0] for row in range(6)]
    assert [(each.first_line, each.last_line) for each in passages] == [(line, line) for line in [1, 2, 3, *starts]]


def test_parallel_text_is_looked_at_too(tmp_path):
    for data, message in ((POINTER, "git lfs pull"), (jsonl(TEXTS), "holds jsonl")):
        with pytest.raises(lazy.InputError, match=message):
            lazy.prepare_parallel(None, source=(path := write(tmp_path / "a.en", data)), target=path)


@pytest.mark.parametrize("table", ["ID,Text\n1,a", "Review Id\ttext\n1\ta", "id;text\n1;a", "id|text\n1|a"])
def test_a_table_under_another_name_is_never_one_document(tmp_path, tiny, table):
    with pytest.raises(lazy.InputError, match="named as a table, but starts like it") as refusal:
        lazy.tokenize(path := write(tmp_path / "a.txt", table), tiny)
    store = lazy.tokenize(path, tiny, input_format="tsv" if "'tsv'" in str(refusal.value) else "csv")
    assert [tiny.decode(ids[1:-1]) for ids in store] == ["a"]


def test_a_sentence_is_no_header_and_a_pickle_no_text(tmp_path, tiny):
    assert len(lazy.tokenize(write(tmp_path / "a.txt", "Of all words,text,is the plainest\nand so on"), tiny)) == 1
    with pytest.raises(lazy.InputError, match="is binary"):
        lazy.tokenize(write(tmp_path / "a.pkl", pickle.dumps(["many words " * 99])), tiny)
