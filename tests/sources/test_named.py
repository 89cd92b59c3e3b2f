"""dataset=, on the Hub's stand-in with the layouts of FineWeb, C4 and WikiText, and from code."""

import re

import datasets
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.command import command
from tests.support.records import held, records, saved, stored, texts_of
from tests.support.texts import write
from tests.support.tokenizers import GPT2

A, B, C = (records(40, seed) for seed in range(3))


def card(configs):
    lines = ["---", "configs:"]
    for name, splits in configs.items():
        lines += [f"- config_name: {name}", "  data_files:"]
        lines += [f"  - split: {split}\n    path: {path}" for split, path in splits.items()]
    return "\n".join([*lines, "---", ""])


FINEWEB = {
    "README.md": card({"default": {"train": "data/*/*"}, "sample-10BT": {"train": "sample/10BT/*"}}),
    "data/CC-MAIN-2024-10/000_00000.parquet": saved(A, "parquet"),
    "sample/10BT/000_00000.parquet": saved(B, "parquet"),
    "sample/10BT/001_00000.parquet": saved(C, "parquet"),
}
C4 = {
    "README.md": card(
        {name: {split: f"{name}/c4-{split}.*.json.gz" for split in ("train", "validation")} for name in ("en", "real")}
    ),
    "en/c4-train.00000-of-00001.json.gz": saved(A, "jsonl.gz"),
    "en/c4-validation.00000-of-00001.json.gz": saved(B, "jsonl.gz"),
    "real/c4-train.00000-of-00001.json.gz": saved(C, "jsonl.gz"),
    "real/c4-validation.00000-of-00001.json.gz": saved(C, "jsonl.gz"),
}
WIKITEXT = {
    "README.md": card({"raw-v1": {split: f"raw-v1/{split}-*" for split in ("test", "train", "validation")}}),
    **{
        f"raw-v1/{split}-00000-of-00001.parquet": saved([{"text": text} for text in ["", *texts_of(rows)]], "parquet")
        for split, rows in (("test", A), ("train", B), ("validation", C))
    },
}


@pytest.mark.parametrize(
    ("files", "config"), [(FINEWEB, None), (FINEWEB, "sample-10BT"), (C4, "en"), (WIKITEXT, "raw-v1")]
)
def test_configs_and_splits_resolve_as_in_datasets(tmp_path, hub, tiny, files, config):
    hub.push("owner/corpus", files)
    for name, data in files.items():
        write(tmp_path / "repository" / name, data)
    expected = load_dataset(str(tmp_path / "repository"), config)
    for name in ("owner/corpus", tmp_path / "repository"):
        splits = load_dataset("lm_blocks", dataset=name, dataset_config=config, tokenizer=tiny, block_size=16)
        assert {split: oracle.rows(rows) for split, rows in splits.items()} == {
            split: oracle.blocks(tiny, rows["text"], 16) for split, rows in expected.items()
        }


def test_revisions_files_and_one_split(hub, tiny, capsys):
    first = hub.push("owner/c4", C4)
    hub.push("owner/c4", C4 | {"en/c4-validation.00000-of-00001.json.gz": saved(C, "jsonl.gz")})
    options = {"dataset_config": "en", "split": "validation", "tokenizer": tiny}
    assert held(lazy.tokenize(dataset="owner/c4", **options)) == stored(tiny, texts_of(C))
    assert held(lazy.tokenize(dataset=f"owner/c4@{first}", **options)) == stored(tiny, texts_of(B))
    lines = load_dataset("lm_lines", dataset="owner/c4", revision=first, block_size=9, **options)
    assert oracle.rows(lines) == oracle.lines(tiny, texts_of(B), 9)
    passage = lazy.inspect(lines).row(3).passages[0]
    assert passage.file.endswith("/en/c4-validation.00000-of-00001.json.gz") and passage.first_line == 4
    assert held(lazy.tokenize("real/*train*", tiny, dataset="owner/c4")) == stored(tiny, texts_of(C))


def test_a_split_that_is_not_asked_for_is_not_read(hub, tiny):
    hub.push("owner/c4", C4 | {"en/c4-train.00000-of-00001.json.gz": b"broken"})
    options = {"dataset": "owner/c4", "dataset_config": "en", "tokenizer": tiny, "block_size": 9}
    assert load_dataset("lm_lines", split="validation[:5]", **options).num_rows == 5
    with pytest.raises(lazy.OptionError, match=r"has the splits \['train', 'validation'\]"):
        load_dataset("lm_lines", split="test", **options)
    with pytest.raises(lazy.OptionError, match=r"has the configs \['en', 'real'\].*dataset_config="):
        lazy.tokenize(dataset="owner/c4", tokenizer=tiny)
    with pytest.raises(lazy.LazyDataError, match="pass dataset='owner/c4'"):
        load_dataset("lm_lines", data_files="owner/c4", tokenizer=tiny, block_size=9)
    with pytest.raises(lazy.LazyDataError, match="owner/nothing"):
        lazy.tokenize(dataset="owner/nothing", tokenizer=tiny)


SCRIPT = """
import datasets

class Words(datasets.GeneratorBasedBuilder):
    def _info(self):
        return datasets.DatasetInfo()

    def _split_generators(self, manager):
        return [datasets.SplitGenerator("train")]

    def _generate_examples(self):
        yield from enumerate([{"text": "one", "n": 1}, {"text": "two", "n": 2}])
"""


def test_a_script_needs_consent_and_a_registered_builder_none(tmp_path, hub, tiny):
    write(tmp_path / "words" / "words.py", SCRIPT)
    hub.push("owner/words", {"words.py": SCRIPT})
    options = {"tokenizer": tiny, "block_size": 9, "filters": [("n", "==", 2)], "split": "train"}
    for name in (tmp_path / "words", tmp_path / "words" / "words.py", "owner/words"):
        with pytest.raises(lazy.LazyDataError, match="trust_remote_code"):
            load_dataset("lm_lines", dataset=name, **options)
        lines = load_dataset("lm_lines", dataset=name, trust_remote_code=True, **options)
        assert oracle.rows(lines) == oracle.lines(tiny, ["two"], 9)

    class Counting(lazy.ShardedBuilder):
        def _info(self):
            return datasets.DatasetInfo()

        def _split_generators(self, manager):
            return [datasets.SplitGenerator("train")]

        def _generate_examples(self):
            yield 0, {"text": "three"}

    lazy.register("counting", Counting)
    assert held(lazy.tokenize(dataset="counting", tokenizer=tiny)) == stored(tiny, ["three"])


def test_the_command_and_pairs(tmp_path, capsys, gpt2):
    for name, data in FINEWEB.items():
        write(tmp_path / "web" / name, data)
    flags = f"--dataset {tmp_path}/web --dataset-config sample-10BT --tokenizer {GPT2} --block-size 10 --dedupe"
    more = ["--filters", '[["score", ">=", 3]]', "--max-tokens", 300, "--output", tmp_path / "out"]
    code, output = command(capsys, "build", *flags.split(), *more, "--exclude", write(tmp_path / "e.txt", "a b " * 9))
    expected = oracle.blocks(gpt2, [row["text"] for row in B + C if row["score"] >= 3], 10)[:30]
    assert code == 0 and "over budget" in output, output
    assert oracle.rows(load_dataset(str(tmp_path / "out"), split="train")) == expected
    assert lazy.inspect(tmp_path / "out").row(0).passages[0].file.endswith("000_00000.parquet")
    assert len(lazy.blocks(lazy.open_store(re.search(r"store +(.*)", output)[1]), 10)) == 30
    sides = {"dataset": tmp_path / "web", "source_column": "title", "target_column": "text"}
    assert len(lazy.prepare_parallel(None, **sides)) == len(load_dataset("parallel_text", **sides, split="train")) == 40


def test_pairs_of_one_split_have_the_vocabulary_of_train(tmp_path):
    for name, data in C4.items():
        write(tmp_path / "c4" / name, data)
    options = {"dataset": tmp_path / "c4", "dataset_config": "en", "source_column": "title", "target_column": "text"}
    alone = load_dataset("parallel_text", split="validation", **options)
    assert alone[:] == load_dataset("parallel_text", **options)["validation"][:]


def test_a_card_that_changes_the_rows_is_not_passed_over(tmp_path, tiny):
    write(tmp_path / "web" / "a.parquet", saved(A, "parquet"))
    write(
        tmp_path / "web" / "README.md",
        card({"default": {"train": "a.parquet"}}).replace("  data_files", "  filters: [[[id, '>', 2]]]\n  data_files"),
    )
    with pytest.raises(lazy.OptionError, match="sets filters="):
        lazy.tokenize(dataset=tmp_path / "web", tokenizer=tiny)
    assert held(lazy.tokenize("a.parquet", tiny, dataset=tmp_path / "web")) == stored(tiny, texts_of(A))
    with pytest.raises(lazy.LazyDataError, match="no dataset at"):
        lazy.tokenize(dataset=tmp_path / "nothing", tokenizer=tiny)


@pytest.mark.parametrize(
    "files",
    [
        {"data/train.parquet": saved(A, "parquet"), "data/train.jsonl": saved(A, "jsonl")},
        {"a.jsonl": saved(A, "jsonl"), "b.jsonl": saved(B, "jsonl"), "urls.txt": "an address"},
        {"a.jsonl": saved(A, "jsonl"), "__old/a.jsonl": saved(B, "jsonl")},
        {"train.txt": "one\ntwo\nthree\n"},
    ],
    ids=lambda files: " ".join(files),
)
def test_the_documents_are_the_rows_of_load_dataset(tmp_path, tiny, files):
    for name, data in files.items():
        write(tmp_path / "repository" / name, data)
    texts = load_dataset(name := str(tmp_path / "repository"), split="train")["text"]
    store = lazy.tokenize(None, tiny, dataset=name)
    assert held(store) == stored(tiny, texts) and len(store.report.passed_over) == (len(files) > 1)
    blocks = load_dataset("lm_blocks", dataset=name, tokenizer=tiny, block_size=4, split="train")
    assert oracle.rows(blocks) == oracle.blocks(tiny, texts, 4)
    with pytest.raises(lazy.OptionError, match="One split"):
        lazy.tokenize(None, tiny, dataset=name, split=["train", "test"])


def test_the_command_takes_escapes_and_a_budget_in_powers_of_ten(tmp_path, capsys, gpt2):
    options = ["--text-template", r"{title}\n{text}", "--max-tokens", "1e2", "--tokenizer", GPT2, "--block-size", 10]
    code, output = command(capsys, "build", write(tmp_path / "a.jsonl", saved(A, "jsonl")), *options)
    expected = stored(gpt2, ["{title}\n{text}".format(**row) for row in A])
    found = held(lazy.open_store(output.split()[-1]))
    assert code == 0 and 0 < len(found) < len(A) and found == expected[: len(found)]
