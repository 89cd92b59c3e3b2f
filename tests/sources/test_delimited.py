import random

import pytest

from hf_lazydata import LazyDataError
from hf_lazydata.sources import delimited as reader
from hf_lazydata.sources.scan import Tally
from tests.support.formats import delimited
from tests.support.reading import plan, read
from tests.support.texts import documents, write

TEXTS = ["plain", "a, b; c\td", 'say "hi"', "two\nlines\n\nmore", " padded ", "x" * 200_000]


@pytest.fixture
def texts_in(tmp_path):
    def found(data, **options):
        write(tmp_path / "a.csv", data)
        texts, skipped = read(tmp_path / "a.csv", **options)
        return ([text for text in texts if text], skipped) if options else [text for text in texts if text]

    return found


SAVED = {
    "BOM": b"\xef\xbb\xbf" + delimited(TEXTS),
    "semicolons": delimited(TEXTS, ";"),
    "tabs": delimited(TEXTS, "\t"),
    "LF": delimited(TEXTS, lineterminator="\n"),
    "all quoted": delimited(TEXTS, quoting=1),
    "another case": delimited(TEXTS, header=("ID", "Text ", "Note")),
    "a comma in another header": delimited(TEXTS, ";", header=("id, a, b, c", "text", "two\nlines")),
    "empty rows": b"\r\n,,\r\n" + delimited(TEXTS).replace(b"x\r\n", b"x\r\n,,\r\n\r\n"),
    "a title": b"Reviews of 2026,,\r\n" + delimited(TEXTS),
    "a title and a gap": b"Reviews, exported, today\r\n\r\n" + delimited(TEXTS),
    "a separator hint": b"sep=;\r\n" + delimited(TEXTS, ";"),
    "empty columns": delimited(TEXTS).replace(b"\r\n", b",,\r\n"),
    "a title like the column": b"Text,,\r\n" + delimited(TEXTS),
}


@pytest.mark.parametrize("case", SAVED)
def test_as_a_spreadsheet_saves_it(texts_in, case):
    assert texts_in(SAVED[case]) == TEXTS


def test_a_space_after_each_delimiter(texts_in):
    assert texts_in('id, text\n1, one\n2, " two, too"\n') == ["one", " two, too"]


def test_text_under_an_unnamed_column_is_not_dropped(texts_in):
    with pytest.raises(LazyDataError, match="line 2: the row has 2 cells"):
        texts_in("text,\nHello, world\n")


def test_one_column_has_no_delimiter(texts_in):
    assert texts_in('text\none, two; three\n"a\nb"\n') == ["one, two; three", "a\nb"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"2,one, two\n", "3 cells where the header has 2"),
        (b"2,one,\n", "3 cells where the header has 2"),
        (b"only\n", "1 cells where the header has 2"),
        (b'2,"open\n', "quote in this row is not closed"),
        (b'2,"a" b\n', "quote in this row is not closed"),
        (b"2,\xff\n", "a byte is not valid utf-8"),
    ],
)
@pytest.mark.parametrize("after", [b"3,c\n4,d\n", b'3,c\n4,"d"\n'])
def test_a_bad_row_is_located_or_skipped_alone(texts_in, row, message, after):
    data = b'id,text\n1,"a\nb"\n' + row + after
    with pytest.raises(LazyDataError, match=f"line 4: .*{message}"):
        texts_in(data)
    assert texts_in(data, on_bad_records="skip") == (["a\nb", "c", "d"], [4])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id;body\n1;a\n", r"no column 'text' \(columns: 'id', 'body'\)"),
        ("id,kind\n1,text\n2,image\n", "the first line has no column 'text', though line 2 has"),
        ('id,body\n1,"Intro\n\nText\nmore"\n', "columns: 'id', 'body'"),
        ("Text,TEXT\na,b\n", "several columns could be 'text'"),
    ],
)
def test_an_unclear_header_is_never_guessed(texts_in, data, message):
    with pytest.raises(LazyDataError, match=message):
        texts_in(data, on_bad_records="skip")


def test_a_cell_past_the_limit(texts_in, monkeypatch, small_blocks):
    monkeypatch.setattr(reader, "MAX_CELL", 5000)
    small_blocks(1000)
    with pytest.raises(LazyDataError, match="longer than the limit of 5,000"):
        texts_in("text\n" + "x" * 100_000)


@pytest.mark.parametrize("seed", range(12))
def test_arrow_and_python_read_alike_on_any_block_size(tmp_path, small_blocks, monkeypatch, seed):
    rng, delimiter = random.Random(seed), ",;\t"[seed % 3]
    texts = documents(seed, 300, words=6, extra=['"', '""', ",", ";", "\r\n", "\r", "\ufeff", "\0"])
    ending = rng.choice(["\n", "\r\n"])
    rows = [
        delimited([text], delimiter, lineterminator="\r\n").partition(b"\r\n")[2][:-2] + ending.encode()
        for text in texts
    ]
    junk = [ending.encode(), f"1{delimiter}{delimiter}{delimiter}{delimiter}many{ending}".encode()]
    data, starts, bad = f"id{delimiter}text{delimiter}note{ending}".encode(), [], []
    for row in rows:
        if rng.random() < 0.02:
            bad += [len(data.splitlines()) + 1] * ((extra := rng.choice(junk)) is junk[1])
            data += extra
        starts.append(len(data.splitlines()) + 1)
        data += row
    write(path := tmp_path / "a.csv", data)
    monkeypatch.setattr(reader, "ARROW_MIN_BYTES", 1)
    for size in (rng.randint(1, 50), rng.randint(200, 2000), 10**6):
        small_blocks(size)
        assert read(path, on_bad_records="skip", quoting="minimal") == (texts, bad)
        batches = plan(tmp_path, [str(path)], on_bad_records="skip", quoting="minimal")[0].read(Tally())
        assert [line for batch in batches for line in batch.lines] == starts


@pytest.mark.parametrize(
    ("rows", "as_text", "as_quoted", "by_default"),
    [
        (
            '1\t"Hold on\n2\tplain\n3\tthe end"\n',
            ['"Hold on', "plain", 'the end"'],
            ["Hold on\n2\tplain\n3\tthe end"],
            None,
        ),
        ('1\t"Ready?"\n', ['"Ready?"'], ["Ready?"], None),
        ('1\t"Ready?" she asked\n2\t"Yes."\n', ['"Ready?" she asked', '"Yes."'], None, "none"),
        ('1\t"two\nlines"\n', None, ["two\nlines"], "minimal"),
        ('1\t"say ""hi"""\n', ['"say ""hi"""'], ['say "hi"'], "minimal"),
        ('"1"\ta 5" nail\n', ['a 5" nail'], ['a 5" nail'], "minimal"),
    ],
)
def test_quotes_in_a_tsv(tmp_path, rows, as_text, as_quoted, by_default):
    write(path := tmp_path / "a.tsv", "id\ttext\n" + rows)
    readings = {"none": as_text, "minimal": as_quoted}
    for quoting, texts in readings.items():
        assert texts is None or read(path, quoting=quoting)[0] == texts
    if by_default:
        assert read(path)[0] == readings[by_default]
    else:
        with pytest.raises(LazyDataError, match=r"line 2: .*quoting='none'.*quoting='minimal'"):
            read(path, on_bad_records="skip")
