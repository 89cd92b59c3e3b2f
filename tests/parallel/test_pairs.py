"""Pairs as people have them, and what a model's own code would make of them."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from datasets import load_dataset
from transformers import AutoTokenizer, BartConfig, MBartConfig, T5Config
from transformers.models.bart.modeling_bart import shift_tokens_right
from transformers.models.mbart import modeling_mbart

import hf_lazydata as lazy
from tests.support.chats import write_records
from tests.support.texts import write
from tests.support.tokenizers import ROBERTA, T5, edited, load

SOURCES, TARGETS = ["the boat", "a very long rope " * 9, "", "the lamp"], ["das Boot", "ein Seil", "leer", "die Lampe"]
PAIRS = list(zip(SOURCES, TARGETS, strict=True))


def sides(folder, name="a", rows=slice(None)):
    texts = {"source": SOURCES, "target": TARGETS}
    return {side: write(folder / f"{name}.{side}", "\n".join(each[rows]) + "\n") for side, each in texts.items()}


def expected(rows, prefix="", **options):
    found = load(T5)([prefix + SOURCES[row] for row in rows], text_target=[TARGETS[row] for row in rows], **options)
    return {name: found[name] for name in ("input_ids", "labels")}


def test_only_training_pairs_are_dropped(tmp_path):
    files = {side: {"train": path, "test": path} for side, path in sides(tmp_path).items()}
    splits = load_dataset("parallel_text", **files, tokenizer=load(T5), max_seq_len=8)
    assert splits["train"].to_dict() == expected([0, 3]) and splits["test"].to_dict() == expected(range(4))
    cut = load_dataset("parallel_text", **files, tokenizer=load(T5), max_seq_len=8, overflow="truncate")
    assert cut["train"].to_dict() == expected([0, 1, 3], truncation=True, max_length=9)
    assert cut["test"].to_dict() == expected(range(4), truncation=True, max_length=9)
    assert lazy.inspect(cut["train"]).report.num_truncated == 1


def test_the_validation_loader_leaves_nothing_out(tmp_path):
    corpus = lazy.prepare_parallel(tmp_path / "out", **sides(tmp_path), max_seq_len=4)
    batches = list(corpus.validation_loader(2, "sentence", **sides(tmp_path)))
    lengths = [int(length) for batch in batches for length in batch["source_length"][~batch["filler"]]]
    assert sorted(lengths) == sorted(len(each.split()) + 1 for each in SOURCES)


@pytest.mark.parametrize("way", ["jsonl", "parquet", "tsv", "no header", "lists"])
def test_records_and_lists_of_files(tmp_path, way):
    records = [{"translation": {"en": source, "de": target}} for source, target in PAIRS]
    table, columns = "".join(f"{source}\t{target}\n" for source, target in PAIRS), ("translation.en", "translation.de")
    if way == "jsonl":
        path = write_records(tmp_path / "a.jsonl", records)
    elif way == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path := str(tmp_path / "a.parquet"))
    else:
        path, columns = (
            write(tmp_path / "a.tsv", "en\tde\n" * (way == "tsv") + table),
            ("en", "de") if way == "tsv" else (0, 1),
        )
    files = {"data_files": path, "source_column": columns[0], "target_column": columns[1]}
    if way == "lists":
        halves = sides(tmp_path, "a", slice(2)), sides(tmp_path, "b", slice(2, 4))
        files, path = {side: [half[side] for half in halves] for side in halves[0]}, halves[1]["source"]
    dataset = load_dataset("parallel_text", **files, tokenizer=load(T5), source_prefix="translate: ", split="train")
    assert dataset.to_dict() == expected([0, 1, 3], "translate: ")
    source = lazy.inspect(dataset).row(2).passages[0]
    assert (source.file, source.first_line) == (path, {"lists": 2, "tsv": 5}.get(way, 4))


def test_records_as_a_side_are_refused_with_the_remedy(tmp_path):
    path = write_records(tmp_path / "a.jsonl", [{"en": "a", "de": "b"}])
    with pytest.raises(lazy.InputError, match="data_files=, with source_column="):
        lazy.prepare_parallel(None, source=path, target=path)


def test_blank_last_lines_on_one_side_are_harmless(tmp_path):
    files = {"source": write(tmp_path / "a", "one\ntwo\n\n \n"), "target": write(tmp_path / "b", "eins\nzwei")}
    assert len(lazy.prepare_parallel(None, **files)) == 2


def first_batch(tmp_path, tokenizer, **options):
    corpus = lazy.prepare_parallel(None, **sides(tmp_path, rows=slice(1)), tokenizer=tokenizer)
    batch = next(iter(corpus.loader(1, "sentence", **options)))
    length = int(batch["target_length"][0])
    return torch.as_tensor(batch["target"][:, :length, 0]), torch.as_tensor(batch["labels"][:, :length])


@pytest.mark.parametrize("config", [BartConfig(), MBartConfig(), T5Config(decoder_start_token_id=0)], ids=type)
def test_the_decoder_starts_as_the_model_does(tmp_path, config):
    for each in (load(T5 if config.model_type == "t5" else ROBERTA), config):
        each.save_pretrained(tmp_path / "model")
    inputs, labels = first_batch(tmp_path, AutoTokenizer.from_pretrained(tmp_path / "model"))
    if config.model_type == "mbart":
        assert inputs.equal(modeling_mbart.shift_tokens_right(labels, config.pad_token_id))
    else:
        assert inputs.equal(shift_tokens_right(labels, config.pad_token_id, config.decoder_start_token_id))


def test_an_unknown_start_is_asked_for(tmp_path):
    with pytest.raises(lazy.OptionError, match="decoder_start_token_id="):
        first_batch(tmp_path, tokenizer := edited(ROBERTA, lambda _: None))
    assert first_batch(tmp_path, tokenizer, decoder_start_token_id=7)[0][0, 0] == 7


def test_test_pairs_stay_in_step_with_their_lines(tmp_path):
    files = {"source": write(tmp_path / "a", "one\n\nthree\n\n\n"), "target": write(tmp_path / "b", "eins\n\ndrei\n\n")}
    splits = load_dataset(
        "parallel_text", **{side: {"train": f, "test": f} for side, f in files.items()}, tokenizer=load(T5)
    )
    assert splits["test"]["input_ids"][:] == load(T5)(["one", "", "three"])["input_ids"] and len(splits["train"]) == 2


@pytest.mark.parametrize("form", ["{name}.{side}", "{side}/{name}.{side}", "{name}.{side}.txt"])
def test_files_are_paired_by_their_names(tmp_path, form):
    for side, texts in {"en": ["one", "two"], "de": ["eins", "zwei"]}.items():
        for name, text in zip(["news", "news.dev"], texts, strict=True):
            write(tmp_path / form.format(name=name, side=side), text)
    files = {
        key: str(tmp_path / form.format(name="*", side=side)) for key, side in (("source", "en"), ("target", "de"))
    }
    found = load_dataset("parallel_text", **files, tokenizer=load(T5), split="train")
    assert [found[name][:] for name in ("input_ids", "labels")] == [
        load(T5)(texts)["input_ids"] for texts in (["two", "one"], ["zwei", "eins"])
    ]
