import json
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from hf_lazydata import LazyDataError
from hf_lazydata.sources import scan
from hf_lazydata.sources.scan import Tally
from tests.support import oracle
from tests.support.formats import PACKERS, WRITERS, arrow, parquet
from tests.support.processes import wait_for_flushing
from tests.support.reading import plan, read
from tests.support.texts import documents, jsonl, write

TEXTS = ["NA", "null", "007", "2020-01-01", "1e5", *documents(0, 120, extra=['"', ";", "\\", "\r\n", "]", "},{"])]


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("compression", ["", *PACKERS])
def test_each_format_gives_the_text_as_typed(tmp_path, small_blocks, extension, compression):
    data = WRITERS[extension](TEXTS)
    if compression:  # in two members, as parallel compressors write them
        data = PACKERS[compression](data[:999]) + PACKERS[compression](data[999:])
    path = tmp_path / f"a.{extension}.{compression}".rstrip(".").upper()
    write(path, data)
    for size in (7, 1000, 10**6):
        small_blocks(size)
        assert read(path, piece_size=3000)[0] == TEXTS


@pytest.mark.parametrize("streaming", [False, True])
def test_a_folder_of_mixed_formats(tmp_path, tiny, cache, streaming):
    for extension, writer in WRITERS.items():
        write(tmp_path / f"corpus/{extension}/a.{extension}", writer([extension, *TEXTS]))
    write(tmp_path / "corpus/z.txt.gz", PACKERS["gz"](b"plain text"))
    options = {"tokenizer": tiny, "block_size": 16, "split": "train", "streaming": streaming}
    expected = [text for extension in sorted(WRITERS, key=lambda name: f"{name}/") for text in [extension, *TEXTS]]
    found = load_dataset("lm_blocks", data_files=str(tmp_path / "corpus"), **options)
    assert oracle.rows(found) == oracle.blocks(tiny, [*expected, "plain text"], 16)
    assert len(list(cache.glob("*/jobs/*/*.arrow"))) == (0 if streaming else 1)


@pytest.mark.parametrize("extension", ["jsonl", "json", "csv", "txt"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings(tmp_path, small_blocks, extension, encoding):
    texts = ["café €5", "naïve"]
    text = {"txt": "\n".join(texts), "json": json.dumps([{"text": t} for t in texts], ensure_ascii=False)}
    path = tmp_path / f"a.{extension}"
    write(path, (text.get(extension) or WRITERS[extension](texts).decode()).encode(encoding))
    with pytest.raises(LazyDataError, match=r"line \d.*encoding="):
        read(path, sample_by="line")
    small_blocks(5)
    assert read(path, encoding=encoding, sample_by="line")[0] == texts


@pytest.mark.parametrize("writer", [parquet, arrow])
@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.binary(), pa.string_view(), pa.dictionary(pa.int8(), pa.utf8())]
)
def test_column_types(tmp_path, writer, kind):
    if kind == pa.string_view() and writer is parquet and pa.__version__ < "21":
        pytest.skip("this pyarrow cannot write it")
    path = tmp_path / f"a.{writer.__name__}"
    write(path, writer(["a", None, "é", "a"], kind))
    assert read(path)[0] == ["a", None, "é", "a"]


@pytest.mark.parametrize("writer", [parquet, arrow])
def test_bad_columns(tmp_path, writer):
    path = tmp_path / f"a.{writer.__name__}"
    write(path, writer([b"ok"] * 50 + [b"\xff", b"last"]))
    with pytest.raises(LazyDataError, match="row 51: a byte is not valid"):
        read(path)
    assert read(path, on_bad_records="skip") == (["ok"] * 50 + ["last"], [51])
    with pytest.raises(LazyDataError, match=r"columns: 'id', 'nested', 'text'"):
        read(path, text_column="body", on_bad_records="skip")
    with pytest.raises(LazyDataError, match="holds int64, not strings"):
        read(path, text_column="id")


@pytest.mark.parametrize("extension", ["jsonl", "json", "csv", "txt"])
@pytest.mark.parametrize("compression", PACKERS)
def test_a_cut_off_archive_keeps_what_came_before(tmp_path, extension, compression):
    texts = [f"document {number}" for number in random.Random(0).sample(range(10**9), 3000)]
    data = "\n".join(texts).encode() if extension == "txt" else WRITERS[extension](texts)
    half, pack = len(data) // 2, PACKERS[compression]
    path = tmp_path / f"a.{extension}.{compression}"
    write(path, pack(data[:half]) + pack(data[half:])[:-900])
    with pytest.raises(LazyDataError, match=rf"a\.{extension}\.{compression}, line \d+: the file is cut off"):
        read(path, sample_by="line")
    found, skipped = read(path, sample_by="line", on_bad_records="skip")
    assert 1490 < len(found) < 3000 and found == texts[: len(found)] and len(skipped) == 1


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.feather", "a.jsonl.gz", "a.txt.zst", "a.txt.bz2", "a.txt.xz", "a.tar"]
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    write(tmp_path / name, "just some text, of a fair length")
    with pytest.raises(LazyDataError, match=name):
        read(tmp_path / name, on_bad_records="skip")


def test_an_arrow_stream_that_is_cut(tmp_path):
    path = tmp_path / "a.arrow"
    for cut, rows in [(8, 125), (30, 120)]:  # between batches, and within one
        write(path, arrow(TEXTS)[:-cut])
        with pytest.raises(LazyDataError, match=f"row {rows + 1}: the file is cut off"):
            read(path)
        assert read(path, on_bad_records="skip") == (TEXTS[:rows], [rows + 1])


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_record_past_the_limit_is_refused_without_reading_on(tmp_path, monkeypatch, small_blocks, name):
    monkeypatch.setattr(scan, "MAX_RECORD_BYTES", 5000)
    small_blocks(1000)
    write(tmp_path / name, (b"[" if name == "a.json" else b"") + b'\n{"text": "' + b"x" * 10**6)
    with pytest.raises(LazyDataError, match="line 2: the record is longer than the limit of 5,000 bytes"):
        read(tmp_path / name, on_bad_records="skip")


@pytest.mark.parametrize("way", [{"sample_by": "paragraph"}, {"separator": "\n\n"}])
def test_a_bad_byte_loses_only_its_document(tmp_path, small_blocks, way):
    write(tmp_path / "a.txt", b"first\n\n" + b"long " * 100 + b"\n\xff" + b"long " * 100 + b"\n\nlast\n\nbad \xfe")
    small_blocks(32)
    assert read(tmp_path / "a.txt", on_bad_records="skip", **way) == (["first", "last"], [4, 8])


def test_the_report_locates_skipped_records_wherever_the_corpus_is(tmp_path, tiny):
    for folder in ("here", "there"):
        write(tmp_path / folder / "a.jsonl", jsonl(TEXTS))
        write(tmp_path / folder / "b.jsonl", jsonl(TEXTS) + b"{broken\n" + jsonl(TEXTS))
        report = lazy.tokenize(tmp_path / folder, tiny, on_bad_records="skip", piece_size=4000).report
        assert [record[:2] for record in report.skipped] == [(str(tmp_path / folder / "b.jsonl"), 126)]
        assert (report.documents_read, report.documents_dropped) == (376, {"bad_record": 1})
    assert report.jobs_run == 0 and "there/b.jsonl:126: this is not valid JSON" in str(report)


def test_jobs_before_a_bad_record_are_kept(tmp_path, tiny):
    texts = documents(1, 600)
    path = write(tmp_path / "a.jsonl", jsonl(texts) + b"{broken\n")
    with pytest.raises(LazyDataError, match="line 601"):
        lazy.tokenize(path, tiny, piece_size=5000)
    write(tmp_path / "a.jsonl", jsonl([*texts, "mended"]))
    report = lazy.tokenize(path, tiny, piece_size=5000).report
    assert report.jobs > 10 and report.jobs_run == 1


def test_a_missing_column_in_a_later_folder_is_found_first(tmp_path, tiny, cache):
    write(tmp_path / "corpus/a/a.jsonl", jsonl(TEXTS))
    write(tmp_path / "corpus/b/b.jsonl", jsonl(TEXTS, "content"))
    with pytest.raises(LazyDataError, match=r"b\.jsonl.*columns: 'content'"):
        lazy.tokenize(tmp_path / "corpus", tiny, piece_size=1000)
    assert not list(cache.glob("*/jobs/*"))


@pytest.mark.parametrize("extension", ["parquet", "arrow", "feather"])
def test_a_large_table_is_divided_and_resumes(tmp_path, tiny, extension):
    texts = [text.encode() for text in documents(1, 600)]
    path = write(tmp_path / f"a.{extension}", WRITERS[extension]([*texts[:570], b"\xff", *texts[570:]]))
    with pytest.raises(LazyDataError, match="row 571: a byte"):
        lazy.tokenize(path, tiny, piece_size=12_000)
    store = lazy.tokenize(path, tiny, piece_size=12_000, on_bad_records="skip", num_proc=2)
    assert oracle.rows(lazy.blocks(store, 32)) == oracle.blocks(tiny, documents(1, 600), 32)
    assert store.report.jobs > 3 and store.report.skipped[0].line == 571
    assert [lazy.inspect(store).row(row).passages[0].first_line for row in (0, 300, 599)] == [1, 301, 601]
    wait_for_flushing()
    shutil.rmtree(store.shards[2].parent)
    assert lazy.tokenize(path, tiny, piece_size=12_000, on_bad_records="skip").report.jobs_run == 1


def test_a_table_that_was_tokenized_whole_is_not_tokenized_again(tmp_path, tiny):
    lazy.tokenize(path := write(tmp_path / "a.parquet", parquet(documents(1, 600))), tiny)
    assert lazy.tokenize(path, tiny, piece_size=12_000).report.jobs_run == 0


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int32(), pa.string())])
@pytest.mark.parametrize("distinct", [1, 600])
def test_repeated_texts_come_in_batches_of_their_decoded_size(tmp_path, small_blocks, kind, distinct):
    texts = ["short"] * 300 + [f"{index % distinct} " + "long " * 2000 for index in range(3000)]
    pq.write_table(pa.table({"text": pa.array(texts, kind)}), path := tmp_path / "a.parquet")
    small_blocks(200_000)
    batches = list(plan(tmp_path, [str(path)])[0].read(Tally()))
    assert [text for batch in batches for text in batch.texts.to_pylist()] == texts
    assert max(batch.texts.nbytes for batch in batches) < 1_000_000
