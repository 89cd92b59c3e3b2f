import gzip
import json
import os
import random
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from datasets import load_dataset

import hf_lazydata as lazy
from hf_lazydata.parallel import reading
from hf_lazydata.parallel.buckets import define_buckets
from tests.support.command import command
from tests.support.parallel import FOLDER, KNOWN, SETTINGS, files, pair, prepare
from tests.support.texts import documents, write
from tests.support.tokenizers import ROBERTA, T5, load


def flat(value):
    return [each for part in value for each in flat(part)] if isinstance(value, list | tuple) else [value]


@pytest.mark.parametrize("setting", SETTINGS)
def test_vocabularies_and_statistics_are_sockeyes(tmp_path, setting):
    corpus, known = prepare(tmp_path / "out", setting), KNOWN["settings"][setting]
    for vocabs, expected in [
        (corpus.source_vocabs, known["source_vocabs"]),
        (corpus.target_vocabs, known["target_vocabs"]),
    ]:
        assert vocabs == [{token: id for id, token in enumerate(tokens)} for tokens in expected]
    if setting == "three_shards":  # Sockeye's own means are wrong with several shards
        known = KNOWN["settings"]["separate"]
        assert len(list((tmp_path / "out").glob("*.arrow"))) >= 3
    for name, expected in known["statistics"].items():
        assert flat(getattr(corpus.statistics, name)) == pytest.approx(flat(expected), abs=1e-9), name
    assert corpus.statistics.num_blank == 2


def test_vocabulary_files_are_sockeyes_to_the_byte(tmp_path):
    prepare(tmp_path / "out")
    for path in (FOLDER / "vocab").iterdir():
        assert (tmp_path / "out" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("case", KNOWN["functions"]["define_parallel_buckets"], ids=lambda case: str(case["args"]))
def test_buckets(case):
    *limits, width, scaling, ratio = case["args"]
    assert define_buckets(tuple(limits), width, ratio if scaling else None) == [*map(tuple, case["result"])]


@pytest.mark.filterwarnings("ignore:Rounding")
@pytest.mark.parametrize("setting", [name for name in SETTINGS if "batch_sizes" in KNOWN["settings"][name]])
def test_batch_sizes(tmp_path, setting):
    corpus = prepare(tmp_path / "out", setting)
    for case in KNOWN["settings"][setting]["batch_sizes"]:
        for devices, expected in [(None, case["current"].get("sizes")), *case["seed_by_num_devices"].items()]:
            options = {"multiple_of": case["multiple_of"], "num_devices": devices and int(devices)}
            try:
                found = corpus.batch_sizes(case["batch_size"], case["batch_type"], **options)
            except lazy.OptionError:
                found = None
            assert found == expected, (case, devices)


def test_budgets_are_not_exceeded_silently(tmp_path):
    corpus = lazy.prepare_parallel(tmp_path / "out", **pair(tmp_path, "a " * 15, "b b b"), max_seq_len=(15, 3))
    assert corpus.batch_sizes(32, "max-word") == [4, 2]
    with pytest.warns(UserWarning, match="up to 32 words, not 8"):
        corpus.batch_sizes(8, "word", multiple_of=8)


@pytest.mark.parametrize("seed", range(3))
def test_words_are_split_and_counted_as_python_does(tmp_path, monkeypatch, small_blocks, seed):
    small_blocks(500)
    monkeypatch.setattr(reading, "BATCH_BYTES", 400)
    rng = random.Random(seed)
    spaces = [c for c in map(chr, range(0x3001)) if c.isspace() and c != "\n"] + ["\u200b", "\ufeff", "\u180e"]
    words = ["a", "b", "é", "<pad>", "</s>", "<unk>", "<pad9>", "<pad10>", "灯"]
    sides = [["x", *("".join(rng.choices(words + spaces, k=rng.randint(0, 14))) for _ in range(400))] for _ in "st"]
    named = pair(tmp_path, *("\r\n".join(side) + "\r\n" for side in sides))
    corpus = lazy.prepare_parallel(tmp_path / "out", **named, max_seq_len=4, num_words=5)
    vocabs = [corpus.source_vocabs[0], corpus.target_vocabs[0]]
    for vocab, side in zip(vocabs, sides, strict=True):
        counts = Counter(word for line in side for word in line.split() if word not in ("<pad>", "</s>", "<unk>"))
        assert list(vocab)[4:9] == sorted(counts, key=lambda word: (counts[word], word), reverse=True)[:5]
        assert list(vocab.values()) == [*range(16)] and not set(list(vocab)[9:]) & set(counts)
    split = [[line.split() for line in each] for each in zip(*sides, strict=True)]
    expected = [
        [[vocab.get(word, 1) for word in line] + [3] for vocab, line in zip(vocabs, each, strict=True)]
        for each in split
        if all(0 < len(line) <= 4 for line in each)
    ]
    assert [list(row.values()) for row in corpus.as_dataset()] == expected
    assert corpus.statistics.num_blank == sum(not all(each) for each in split)
    assert corpus.statistics.num_discarded == len(split) - len(expected) - corpus.statistics.num_blank > 0


def test_given_and_reused_vocabularies(tmp_path):
    path = FOLDER / "vocab/vocab.trg.0.json"
    corpus = prepare(tmp_path / "out", target_vocab=path, shared_vocab=True, source_factors_use_source_vocab=True)
    assert corpus.source_vocabs == corpus.target_vocabs * 2 == [json.loads(path.read_text())] * 2


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        ("a\nb\nc\n", "a\nb\n", {}, r"a\.src, line 3: .*a\.trg has only 2 lines"),
        ("a\nb", "a\nb\n\nc", {}, r"a\.trg, line 3: .*a\.src has only 2 lines"),
        ("a\n", b"\xff\n", {}, r"a\.trg, line 1: a byte is not valid"),
        ("a b\n\n", "c\nd\n", {"max_seq_len": 1}, "1 have a blank side, and 1 are longer"),
        ("a", "b", {"shared_vocab": True, "num_words": (1, 2)}, "one num_words"),
        ("a", "b", {"source_vocab": {"a": 0}}, "starting with"),
        ("a", "b", {"tokenizer": T5, "num_words": 5}, "a tokenizer brings its own"),
        ("a", "b", {"max_len": 5}, "Did you mean 'max_seq_len'"),
    ],
)
def test_mistakes(tmp_path, source, target, options, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        lazy.prepare_parallel(tmp_path / "out/corpus", **pair(tmp_path, source, target), **options)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("factors", ["X\nX\n", "X\n\n"])
def test_a_factor_line_of_the_wrong_length(tmp_path, factors):
    named = pair(tmp_path, "a\nb c\n", "a\nb\n") | {"source_factors": write(tmp_path / "a.pos", factors)}
    with pytest.raises(lazy.LazyDataError, match=r"a\.pos, line 2: there are \d factors for the 2 words"):
        lazy.prepare_parallel(tmp_path / "out", **named)


def test_it_is_prepared_once_and_never_stale(tmp_path):
    named = {
        "source": write(tmp_path / "a.gz", gzip.compress(b"\xef\xbb\xbfa\n")),
        "target": write(tmp_path / "b", "b"),
    }
    lazy.prepare_parallel(out := tmp_path / "out", **named, source_factors=named["target"])
    assert "a" in lazy.prepare_parallel(out, **named).source_vocabs[0] and not (out / "vocab.src.1.json").exists()
    before = (out / "manifest.json").stat().st_ino
    lazy.prepare_parallel(out, **named, max_seq_len=95)
    assert (out / "manifest.json").stat().st_ino == before
    write(tmp_path / "b", "c")
    assert "c" in lazy.prepare_parallel(out, **named).target_vocabs[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda out: (out / "manifest.json").unlink(), "manifest.json is missing or damaged"),
        (lambda out: os.truncate(out / "00001.arrow", 99), "00001.arrow is missing or cut"),
        (lambda out: (out / "vocab.src.1.json").unlink(), "2 vocabularies for 3 columns"),
        (lambda out: write(out / "vocab.trg.1.json", "{}"), "4 vocabularies for 3 columns"),
        (lambda out: write(out / "vocab.trg.0.json", "{}"), "not the vocabulary that"),
        (lambda out: None, "shared_vocab=False, not True"),
    ],
)
def test_opening_says_what_is_wrong_and_what_to_run(tmp_path, damage, message):
    prepare(tmp_path / "out", "three_shards")
    damage(tmp_path / "out")
    with pytest.raises(lazy.LazyDataError, match=f"{message}.*prepare_parallel"):
        lazy.ParallelCorpus(tmp_path / "out", shared_vocab=True if "shared" in message else None)
    write(tmp_path / "out/manifest.json", '{"format_version": 9}')
    with pytest.raises(lazy.LazyDataError, match="format version 9"):
        lazy.ParallelCorpus(tmp_path / "out")


def test_the_command(tmp_path, capsys):
    named = [part for name, path in files("train").items() for part in (f"--{name.replace('_', '-')}", path)]
    code, output = command(capsys, "prepare", tmp_path / "out", *named, "--max-seq-len", "12:15", "--bucket-scaling")
    assert code == 0 and "30 read" in output and command(capsys, "verify", tmp_path / "out")[0] == 0
    assert lazy.ParallelCorpus(tmp_path / "out").statistics == prepare(tmp_path / "other", "scaled").statistics


def test_the_builder_encodes_other_splits_with_the_training_words(tmp_path):
    named = {name: {"validation": files("dev")[name], "train": path} for name, path in files("train").items()}
    splits = load_dataset("parallel_text", **named, max_seq_len=15)
    corpus = prepare(tmp_path / "out")
    assert splits["train"].to_list() == corpus.as_dataset().to_list()
    words = (FOLDER / "dev.trg").read_text().splitlines()[1].split()
    assert splits["validation"][1]["labels"] == [corpus.target_vocabs[0].get(word, 1) for word in words] + [3]


@pytest.mark.parametrize("name", [T5, ROBERTA, "python"])
def test_with_a_tokenizer(tmp_path, name):
    tokenizer = load(name)
    sides = [[" ".join(text.split()) for text in documents(seed, 40, words=6)] for seed in (0, 1)]
    named = pair(tmp_path, *("\n".join([*side, " "]) for side in sides))
    expected = tokenizer(sides[0], text_target=sides[1])
    dataset = load_dataset("parallel_text", **named, tokenizer=tokenizer, split="train")
    assert dataset.to_dict() == {name: expected[name] for name in ("input_ids", "labels")}
    corpus = lazy.prepare_parallel(tmp_path / "out", **named, tokenizer=tokenizer)
    batches = corpus.validation_loader(7, "sentence", **named, tokenizer=tokenizer, decoder_start_token_id=0)
    labels = [row[row >= 0].tolist() for batch in batches for row in batch["labels"][~batch["filler"]]]
    assert sorted(labels) == sorted(expected["labels"])


def test_seq2seq_trainer_takes_the_rows(tmp_path):
    tokenizer = load("python")
    dataset = load_dataset(
        "parallel_text", source=files("train")["source"], target=files("train")["target"], tokenizer=tokenizer
    )
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config)
    settings = {"max_steps": 20, "learning_rate": 1e-2, "logging_steps": 5, "report_to": [], "save_strategy": "no"}
    arguments = transformers.Seq2SeqTrainingArguments(tmp_path / "run", use_cpu=True, **settings)
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trainer = transformers.Seq2SeqTrainer(model, arguments, collator, dataset["train"])
    trainer.train()
    losses = np.array([entry["loss"] for entry in trainer.state.log_history if "loss" in entry])
    assert losses[-1] < losses[0] - 0.5


def test_a_corpus_whose_manifest_lacks_its_paths_is_prepared_again(tmp_path):
    files = pair(tmp_path, "a b\n", "c\n")
    manifest = lazy.prepare_parallel(tmp_path / "out", **files).path / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"paths"', '"other"'))
    with pytest.raises(OSError, match="not that of a parallel corpus"):
        lazy.ParallelCorpus(tmp_path / "out")
    assert lazy.prepare_parallel(tmp_path / "out", **files).files == list(files.values())
