import random

import pytest

from hf_lazydata import LazyDataError
from tests.support.reading import plan, read
from tests.support.texts import DATA, write

WAYS = [{"sample_by": "document"}, {"sample_by": "line"}, {"sample_by": "paragraph"}]
WAYS += [{"separator": separator} for separator in ("<|end|>", "aa", "\n-\n", "é")]


def obvious(path, sample_by=None, separator=None):
    text = path.read_text(encoding="utf-8-sig")
    separator = separator or {"document": None, "line": "\n", "paragraph": "\n\n"}[sample_by]
    texts = text.split(separator) if separator else [text]
    return texts[:-1] if separator and not texts[-1] else texts


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_any_block_and_piece_size_gives_the_same_documents(tmp_path, small_blocks, way):
    rng = random.Random(0)
    bits = ["a", "a", "b ", "\n", "\n", "\r\n", "\r", "-", "<|end|>", "é", "🌊", "\u2028", "\ufeff", "long word " * 9]
    path = tmp_path / "a.txt"
    for _ in range(60):
        write(path, "".join(rng.choices(bits, k=rng.randint(1, 120))))
        small_blocks(rng.randint(3, 60))
        assert read(path, piece_size=rng.randint(5, 200), **way)[0] == obvious(path, **way)


@pytest.mark.parametrize("way", WAYS[:3], ids=str)
def test_a_large_file_is_divided(tmp_path, way):
    path = write(tmp_path / "a.txt", "some words\r\n\r\n" * 1000)
    assert len(plan(tmp_path, [path], 2000, **way)) == 7


def test_only_cr_and_lf_end_lines():
    texts, _ = read(DATA / "text_dataset/edge.txt", sample_by="line")
    assert texts[:3] == ["A byte order mark opens this file.", "A lone carriage return", "splits here."]
    assert texts[3] == "Line separator\u2028inside, paragraph separator\u2029inside."
    assert len(texts) == 10


@pytest.mark.parametrize("way", WAYS[:3], ids=str)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_bad_byte_is_located_in_any_piece(tmp_path, small_blocks, way, line_end):
    path = tmp_path / "a.txt"
    write(path, (b"good words\n\n" * 200 + b"more\nbad \xff byte\n" + b"good\n" * 50).replace(b"\n", line_end))
    small_blocks(64)
    with pytest.raises(LazyDataError, match=r"a\.txt, line 402: a byte is not valid utf-8.*encoding="):
        read(path, piece_size=500, **way)
