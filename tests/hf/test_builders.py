import copy
import pickle
import shutil

import datasets
import pytest
import torch
from datasets import load_dataset, load_dataset_builder
from datasets.table import MemoryMappedTable
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import ROOT, documents, write, write_jsonl
from tests.support.tokenizers import BERT, GPT2, load

TEXTS = documents(0, 100)


@pytest.fixture
def options(tmp_path, tiny):
    return {"data_files": write_jsonl(tmp_path / "corpus.jsonl", TEXTS), "tokenizer": tiny, "block_size": 16}


@pytest.fixture
def expected(tiny):
    return oracle.blocks(tiny, TEXTS, 16)


@pytest.fixture
def dataset(options):
    return load_dataset("lm_blocks", split="train", max_shard_size=2000, **options)


@pytest.mark.parametrize(
    "path", ["lm_blocks", "builders/lm_blocks", str(ROOT / "builders/lm_blocks"), "copy/lm_blocks"]
)
def test_by_name_and_by_folder(tmp_path, monkeypatch, options, expected, path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "builders/lm_blocks", "copy/lm_blocks")
    dataset = load_dataset(path, **{**options, "data_files": "corpus.jsonl"})["train"]
    assert type(dataset) is datasets.Dataset and dataset.split == "train"
    assert oracle.rows(dataset) == list(dataset["labels"]) == expected


def test_a_tokenizer_by_name_or_folder(tmp_path, options, gpt2):
    gpt2.save_pretrained(tmp_path / "saved")
    for tokenizer in (GPT2, tmp_path / "saved"):
        dataset = load_dataset("lm_blocks", split="train", **{**options, "tokenizer": tokenizer})
        assert oracle.rows(dataset) == oracle.blocks(gpt2, TEXTS, 16)


def test_splits_and_slices(tmp_path, options, expected, tiny):
    options["data_files"] = {"train": options["data_files"], "test": write_jsonl(tmp_path / "t.jsonl", TEXTS[:9])}
    test = oracle.blocks(tiny, TEXTS[:9], 16)
    assert oracle.rows(load_dataset("lm_blocks", **options)["test"]) == test
    splits = ["train[3:9]", "train[:50%]", "test+train[-2:]", "all", "train[:0]"]
    found = load_dataset("lm_blocks", split=splits, **options)
    half = round(len(expected) / 2)
    assert [*map(oracle.rows, found)] == [expected[3:9], expected[:half], test + expected[-2:], expected + test, []]
    assert len({dataset._fingerprint for dataset in found}) == len(splits)


def test_data_dir(tmp_path, tiny):
    write(tmp_path / "data/train.txt", "one line\n\nanother\n")
    write(tmp_path / "data/test.txt", "held out\n")
    options = {"data_dir": str(tmp_path / "data"), "tokenizer": tiny, "block_size": 9}
    found = {name: oracle.rows(split) for name, split in load_dataset("lm_lines", **options).items()}
    assert found == {
        "train": oracle.lines(tiny, ["one line", "another"], 9),
        "test": oracle.lines(tiny, ["held out"], 9),
    }
    assert oracle.rows(load_dataset("lm_lines", data_files="test.txt", **options)["train"]) == found["test"]


def test_load_dataset_builder(options, expected):
    builder = load_dataset_builder("lm_blocks", **options)
    builder.download_and_prepare(num_proc=2)
    assert builder.info.splits["train"].num_examples == len(expected)
    assert oracle.rows(builder.as_dataset("train")) == expected
    assert datasets.get_dataset_split_names("lm_blocks", **options) == ["train"]


@pytest.mark.parametrize("builder", ["lm_blocks", "lm_lines"])
@pytest.mark.parametrize("name", ["llama3", BERT])
def test_streaming_gives_the_same_rows_and_stores_nothing(options, cache, builder, name):
    options |= {"tokenizer": load(name), "data_files": [options["data_files"]] * 2, "split": "train"}
    stream = load_dataset(builder, streaming=True, **options)
    rows = list(stream)
    assert not cache.exists()
    dataset = load_dataset(builder, **options)
    assert rows == list(stream) == dataset.to_list() and stream.features == dataset.features


@pytest.mark.filterwarnings("ignore:Too many dataloader workers")
def test_streaming_in_workers_repeats_no_row(options, expected):
    stream = load_dataset("lm_blocks", streaming=True, split="train", **options)
    assert oracle.rows(torch.utils.data.DataLoader(stream, batch_size=None, num_workers=2)) == expected


def test_it_is_mapped_and_pickles_small(dataset, expected):
    assert isinstance(dataset.data, MemoryMappedTable)
    data = pickle.dumps(dataset)
    assert len(data) < 5000
    assert oracle.rows(pickle.loads(data)) == oracle.rows(copy.deepcopy(dataset)) == expected


def test_the_usual_methods(dataset, expected, tmp_path, options):
    masked = dataset.map(lambda row: {"labels": [-100, *row["labels"][1:]]}, num_proc=2)
    assert list(masked["labels"]) == [[-100, *row[1:]] for row in expected]
    shuffled = oracle.rows(dataset.shuffle(seed=0))
    assert shuffled != expected and sorted(shuffled) == sorted(expected)
    dataset.select(range(5, 50)).save_to_disk(tmp_path / "saved")
    assert oracle.rows(datasets.load_from_disk(tmp_path / "saved")) == expected[5:50]
    joined = pickle.loads(pickle.dumps(datasets.concatenate_datasets([dataset.remove_columns("labels")] * 2)))
    assert oracle.rows(joined) == expected * 2
    in_memory = load_dataset("lm_blocks", split="train", keep_in_memory=True, **options)
    assert not in_memory.cache_files and oracle.rows(in_memory) == expected


def test_map_does_not_reuse_the_cache_of_other_rows(options):
    for size in (8, 16):
        dataset = load_dataset("lm_blocks", split="train", **{**options, "block_size": size})
        assert dataset.map(lambda row: {"size": len(row["input_ids"])})[0]["size"] == size


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_dataloader_workers(dataset, expected, context):
    loader = torch.utils.data.DataLoader(
        dataset.with_format("torch"), 8, num_workers=2, multiprocessing_context=context
    )
    ids = torch.cat([batch["input_ids"] for batch in loader])
    assert ids.dtype == torch.int64 and ids.tolist() == expected


def test_trainer_takes_it_as_it_is(dataset, tiny, tmp_path):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tiny), n_positions=16, n_embd=32, n_layer=1, n_head=2))
    settings = {"max_steps": 30, "learning_rate": 1e-2, "logging_steps": 10, "report_to": [], "save_strategy": "no"}
    trainer = Trainer(model, TrainingArguments(tmp_path / "out", use_cpu=True, **settings), train_dataset=dataset)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0] - 0.5


def test_another_block_size_tokenizes_nothing(options):
    assert lazy.inspect(load_dataset("lm_blocks", split="train", **options)).jobs_run == 1
    for builder, more in [("lm_blocks", {}), ("lm_blocks", {"special_tokens": "none"}), ("lm_lines", {})]:
        assert lazy.inspect(load_dataset(builder, split="train", **{**options, "block_size": 9}, **more)).jobs_run == 0


def test_other_calls_are_left_alone(options, tmp_path, monkeypatch):
    assert list(load_dataset("json", data_files=options["data_files"], split="train")["text"]) == TEXTS
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "lm_blocks/train.jsonl", ["only shares the name"])
    assert load_dataset("lm_blocks", split="train").to_list() == [{"text": "only shares the name"}]


def test_the_progress_bar_obeys_the_switch(options, capsys):
    load_dataset("lm_blocks", **options)
    assert capsys.readouterr().err == ""
    datasets.enable_progress_bars()
    try:
        load_dataset("lm_blocks", download_mode="force_redownload", **options)
    finally:
        datasets.disable_progress_bars()
    assert "Tokenizing: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data_files": "nowhere/*.txt"}, "No file matches"),
        ({"data_files": None}, "Pass data_files"),
        ({"text_column": "body"}, r"corpus.jsonl, line 1: there is no column 'body' \(columns: 'text'\)"),
        ({"tokenizer": BERT, "special_tokens": "document"}, "EOS token, and this tokenizer has none"),
        ({"tokenizer": BERT, "block_size": 2}, "no room for text"),
        ({"tokenizer": None}, "tokenizer must be"),
        ({"tokenizer": "./no/such/folder"}, "Cannot load the tokenizer"),
        ({"block_size": None}, "block_size must be"),
        ({"block_size": 0}, "block_size must be"),
        ({"blocksize": 8}, "no option 'blocksize'. Did you mean 'block_size'"),
        ({"sample_by": "word"}, "sample_by must be one of"),
        ({"sample_by": "line", "separator": "x"}, "only one of them"),
        ({"max_shard_size": "big"}, "max_shard_size must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(options, cache, change, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        load_dataset("lm_blocks", **{**options, **change})
    assert not list(cache.rglob("*.arrow"))


@pytest.mark.parametrize("streaming", [False, True])
def test_too_little_text_is_an_error(tmp_path, options, streaming):
    with pytest.raises(ValueError, match="fewer than the 100,000 of one block"):
        list(load_dataset("lm_blocks", split="train", streaming=streaming, **{**options, "block_size": 100_000}))
    options["data_files"] = write(tmp_path / "blank.txt", "\n \n")
    with pytest.raises(ValueError, match=r"no document with text in .*blank.txt \(2 blank\)"):
        list(load_dataset("lm_lines", split="train", streaming=streaming, **options))
