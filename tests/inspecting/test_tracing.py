"""Each word of these corpora names its own file and line, so a traced row can be checked against its text."""

import pickle
import random
import re

import pytest
from datasets import Dataset, load_dataset

import hf_lazydata as lazy
from tests.support import formats, oracle
from tests.support.chats import write_records
from tests.support.parallel import pair
from tests.support.texts import jsonl, write
from tests.support.tokenizers import BERT, GPT2, SMOLLM, load

WORD = re.compile(r"f(\d+)l(\d+)x")


def lines_of(file, rng, count=60):
    """Some are blank, and some long."""
    return [" ".join([f"f{file}l{line}x"] * rng.choice([0, 1, 2, 3, 40])) for line in range(1, count + 1)]


def check(seen, rows, paths, exact=True):
    found = 0
    for index in range(len(rows)):
        passages = seen.row(index).passages
        ids = [id for passage in passages for id in passage.ids]
        assert ids in (rows[index]["input_ids"], oracle.unpadded(rows[index])["input_ids"])
        for passage in passages:
            for match in WORD.finditer(passage.text):
                line = passage.first_line + passage.text.count("\n", 0, match.start())
                assert passage.file == paths[int(match[1])] and (int(match[2]) == line or not exact)
                assert passage.first_line <= int(match[2]) <= passage.last_line or not exact
                found += 1
    assert found > 20


@pytest.fixture
def corpus(tmp_path):
    rng = random.Random(0)
    files = [jsonl([text or None for text in lines_of(0, rng)]).replace(b'{"text": null}', b"", 3)]
    files += [jsonl(lines_of(file, rng, 4)) for file in range(1, 6)]
    return [write(tmp_path / f"{file}.jsonl", data) for file, data in enumerate(files)]


@pytest.mark.parametrize(
    ("builder", "name", "options"),
    [
        ("lm_blocks", GPT2, {}),
        ("lm_blocks", GPT2, {"drop_last": False, "shuffle_seed": 1}),
        ("lm_blocks", GPT2, {"validation_fraction": 0.3, "seq_lengths": True}),
        ("lm_blocks", GPT2, {"packing": "best_fit"}),
        ("lm_blocks", GPT2, {"stride": 20}),
        ("lm_blocks", "llama2", {"special_tokens": "none"}),
        ("lm_blocks", BERT, {}),
        ("lm_blocks", BERT, {"packing": "best_fit", "overflow": "truncate"}),
        ("lm_lines", BERT, {"shuffle_seed": 2}),
        ("lm_lines", "llama3", {}),
    ],
    ids=str,
)
def test_every_kind_of_row(corpus, builder, name, options):
    options = {"tokenizer": load(name), "block_size": 50, "piece_size": 2000, "max_shard_size": 1500, **options}
    rows = load_dataset(builder, data_files=corpus, split="train", **options)
    check(lazy.inspect(rows), rows, corpus)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "options", [{}, {"sample_by": "line"}, {"sample_by": "paragraph"}, {"separator": "x\n\n"}], ids=str
)
def test_lines_within_a_text_file(gpt2, tmp_path, small_blocks, options, line_end):
    small_blocks(700)
    path = write(tmp_path / "a.txt", "\ufeff" + line_end.join(lines_of(0, random.Random(1), 120)))
    rows = lazy.blocks(store := lazy.tokenize(path, gpt2, piece_size=3000, **options), 40)
    assert store.report.jobs > 2
    check(lazy.inspect(rows), rows, [path])


def test_a_tokenizer_that_drops_line_ends_leads_to_the_document(tmp_path):
    path = write(tmp_path / "a.txt", "\n".join(lines_of(0, random.Random(1), 120)))
    rows = lazy.blocks(lazy.tokenize(path, load(BERT), piece_size=3000), 42)
    (passage,) = lazy.inspect(rows).row(-1).passages
    assert (passage.file, passage.first_line, passage.offset) == (path, 1, 40 * (len(rows) - 1))


def test_other_formats_and_skipped_records(gpt2, tmp_path):
    rng = random.Random(2)
    paths = [
        write(tmp_path / "0.parquet", formats.parquet(lines_of(0, rng))),
        write(tmp_path / "1.csv", formats.delimited(lines_of(1, rng)[1:])),
        write(tmp_path / "2.jsonl.gz", formats.PACKERS["gz"](b"{oops\n" + jsonl(lines_of(2, rng)[1:]))),
        write(tmp_path / "3.txt", b"\xff\n" + "\n".join(lines_of(3, rng)[1:]).encode()),
    ]
    rows = lazy.blocks(lazy.tokenize(paths, gpt2, on_bad_records="skip", sample_by="line"), 50)
    check(lazy.inspect(rows), rows, paths)
    rows = lazy.blocks(
        lazy.tokenize(Dataset.from_dict({"text": ["", *lines_of(0, rng, 1500)]}), gpt2, piece_size=1), 900
    )
    check(lazy.inspect(rows), rows, ["the dataset"])


def test_after_slicing_shuffling_moving_and_exporting(corpus, gpt2, tmp_path):
    options = {"data_files": corpus, "tokenizer": gpt2, "block_size": 50}
    rows = load_dataset("lm_blocks", split="train[20%:]", **options).select(range(5, 60)).shuffle(seed=0)
    check(lazy.inspect(rows.with_format("numpy").remove_columns("labels")), rows, corpus)
    moved = [str((tmp_path / f"{file}.jsonl").rename(tmp_path / f"moved{file}.jsonl")) for file in range(6)]
    rows = load_dataset("lm_blocks", split="train", packing="best_fit", **options | {"data_files": moved})
    for format in ("arrow", "parquet"):
        lazy.export(rows, tmp_path / format, format=format, max_shard_size=5000)
        check(lazy.inspect(tmp_path / format), rows, moved)
    alone = lazy.inspect(tmp_path / "arrow", cache_dir=tmp_path / "elsewhere").row(3).passages
    assert [len(each.ids) for each in alone] == rows[3]["seq_lengths"] and {each.file for each in alone} == {None}
    assert "".join(each.text for each in alone) == gpt2.decode(rows[3]["input_ids"])
    lazy.export(rows.shuffle(seed=0), tmp_path / "shuffled")
    assert lazy.inspect(tmp_path / "shuffled").row(0).passages[0].file is None


@pytest.mark.parametrize("packing", [None, "best_fit"])
def test_chats_and_their_masks(tmp_path, packing):
    texts = lines_of(0, random.Random(3))
    path = write_records(tmp_path / "a.jsonl", [{"prompt": text and "Say it.", "completion": text} for text in texts])
    rows = load_dataset("lm_chat", data_files=path, tokenizer=load(SMOLLM), block_size=150, packing=packing)["train"]
    seen = lazy.inspect(rows)
    for index, row in enumerate(map(oracle.unpadded, rows)):
        passages = seen.row(index).passages
        assert [each for passage in passages for each in passage.scored] == [label != -100 for label in row["labels"]]
        assert all(texts[each.first_line - 1] in each.text for each in passages)
    assert "⟦<|im_start|>" in repr(seen.row(0)) and "class=unscored" in seen.row(0)._repr_html_()


def test_pairs(tmp_path):
    files = pair(tmp_path, "a b\n\nc\nd d d d d\ne f\n", "A\nB\nC C\nD\nE\n")
    corpus = lazy.prepare_parallel(tmp_path / "out", **files, max_seq_len=3)
    for seen, row in (
        (lazy.inspect(corpus), 2),
        (lazy.inspect(tmp_path / "out"), -1),
        (lazy.inspect(corpus.as_dataset().select([2, 0])), 0),
    ):
        found = [(each.file, each.first_line, each.text) for each in seen.row(row).passages]
        assert found == [(files["source"], 5, " e f </s>"), (files["target"], 5, " E </s>")]
    assert seen.num_sents == sum(bucket.pairs for bucket in seen.buckets) == 3 and "Bucket use" in seen._repr_html_()


@pytest.mark.parametrize(
    "options", [{"batch_size": 3, "world_size": 2, "rank": 1}, {"max_tokens": 60, "max_len": 15}], ids=str
)
def test_the_rows_behind_a_batch(corpus, gpt2, options):
    data = {name: lazy.lines(lazy.tokenize(paths, gpt2), 20) for name, paths in (("a", corpus[:1]), ("b", corpus[1:]))}
    for source in (data["a"], lazy.mix(data, {"a": 1, "b": 2})):
        (loader := lazy.Loader(source, **options)).set_epoch(1)
        for step, batch in enumerate(loader):
            named = [row if isinstance(row, tuple) else ("a", row) for row in loader.rows_at(step)]
            found = [
                ids[mask == 1].tolist() for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
            ]
            assert found == [data[name][row]["input_ids"] for name, row in named]


def test_copies_of_one_file_keep_their_own_names(gpt2, tmp_path):
    first, second = (write(tmp_path / name, "one\ntwo\n") for name in ("a.txt", "b.txt"))
    rows = lazy.blocks(lazy.tokenize(first, gpt2), 5)
    lazy.export(rows, tmp_path / "out")
    pickled = pickle.dumps(rows)
    assert list(lazy.inspect(lazy.tokenize(second, gpt2)).sources) == [second]
    for data in (rows, pickle.loads(pickled), tmp_path / "out"):
        (passage,) = lazy.inspect(data).row(0).passages
        assert (passage.file, passage.first_line, passage.last_line) == (first, 1, 2)


def test_pairs_that_are_moved_replaced_or_damaged(gpt2, tmp_path):
    def prepare(folder, text):
        return lazy.prepare_parallel(tmp_path / "out", **pair(tmp_path / folder, text, text), tokenizer=gpt2)

    prepare("first", "Größe für\n")
    corpus = prepare("moved", "Größe für\n")
    dataset = corpus.as_dataset()
    prepare("other", "\n\nanother\n")
    for data in (corpus, dataset):
        passage = lazy.inspect(data).row(0).passages[0]
        assert (passage.file, passage.first_line, passage.text) == (str(tmp_path / "moved/a.src"), 1, "Größe für")
    (tmp_path / "out/places.ipc").unlink()
    with pytest.raises(OSError, match="missing or damaged"):
        lazy.inspect(tmp_path / "out")
    assert lazy.inspect(prepare("other", "\n\nanother\n")).row(0).passages[0].first_line == 3


@pytest.mark.parametrize(("batch_size", "first_step"), [(3, 1), (8, 0)])
def test_the_rows_behind_a_resumed_batch(batch_size, first_step):
    data = Dataset.from_dict({"input_ids": [[row] for row in range(40)]})
    next(iter(before := lazy.Loader(data, 3)))
    (loader := lazy.Loader(data, batch_size)).load_state_dict(before.state_dict())
    for step, batch in enumerate(loader, first_step):
        assert batch["input_ids"][:, 0].tolist() == loader.rows_at(step)
    with pytest.raises(IndexError):
        loader.rows_at(step + 1)
