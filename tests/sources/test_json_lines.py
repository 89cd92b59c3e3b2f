import json
import random

import pytest

from hf_lazydata import LazyDataError
from tests.support.reading import read
from tests.support.texts import documents, jsonl, write


@pytest.mark.parametrize("ascii_only", [True, False])
def test_any_block_and_piece_size_gives_the_same_documents(tmp_path, small_blocks, ascii_only):
    rng = random.Random(0)
    texts = documents(0, 300, extra=['"', "\\", "\\\\", "\\u0041", "\r\n", "\0", "🌊🌊🌊"])
    records = [json.dumps({"id": [i, {"text": 1}], "text": t}, ensure_ascii=ascii_only) for i, t in enumerate(texts)]
    path = tmp_path / "a.jsonl"
    write(path, "\n".join(records))
    for size in (3, 17, 100, 9000, 20_000, 10**6):
        small_blocks(size)
        assert read(path, piece_size=rng.randint(100, 50_000))[0] == texts


def test_a_line_past_arrows_limit(tmp_path):
    texts = ["first", "book " * 300_000, "last"]
    write(tmp_path / "a.jsonl", jsonl(texts))
    assert read(tmp_path / "a.jsonl")[0] == texts


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.replace(b'{"text"', b'{"Text "'),
        lambda data: data.replace(b'{"text"', b'{"score": NaN, "junk": "\\ud800", "text"'),
    ],
)
def test_files_as_people_save_them(tmp_path, change):
    texts = documents(0, 200)
    write(tmp_path / "a.jsonl", change(jsonl(texts)))
    assert read(tmp_path / "a.jsonl")[0] == texts


BAD = {
    b'{"text": "open': "not valid JSON",
    b'{"text": "a"} {"text": "b"}': "not valid JSON",
    b'{"text": "\xff"}': "a byte is not valid utf-8",
    b'{"text": "\\ud800"}': "lone surrogate",
    b'{"text": 7}': "'text' is a number, not a string",
    b'{"text": ["a"]}': "'text' is a list, not a string",
    b'{"body": "a", "id": 1}': r"no column 'text' \(columns: 'body', 'id'\)",
    b"null": "the record is null",
    b'"a string"': "the record is a string",
    b"[" * 100_000: "not valid JSON",
}


@pytest.mark.parametrize("record", BAD, ids=lambda record: repr(record[:20]))
@pytest.mark.parametrize("before", [0, 300])
def test_a_bad_record_is_located_or_skipped_alone(tmp_path, record, before):
    texts = documents(0, 400)
    path = tmp_path / "a.jsonl"
    write(path, jsonl(texts[:before]) + record + b"\n" + jsonl(texts[before:]))
    with pytest.raises(LazyDataError, match=rf"a\.jsonl, line {before + 1}: .*{BAD[record]}"):
        read(path, piece_size=20_000)
    assert read(path, piece_size=20_000, on_bad_records="skip") == (texts, [before + 1])
