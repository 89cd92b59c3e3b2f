"""Tiny models on packed rows."""

import copy

import accelerate
import numpy as np
import pytest
import torch
import transformers
import trl
from datasets import Dataset, load_dataset

import hf_lazydata as lazy
from tests.support.chats import chats, write_chats
from tests.support.models import QUIET, SIZES, llama, losses_alone, token_losses
from tests.support.texts import documents, write_jsonl
from tests.support.tokenizers import BERT, load
from tests.tokenizing.test_chats import template, with_template

TEXTS = documents(0, 120, words=12)
SETTINGS = {"max_steps": 24, "learning_rate": 1e-2, "logging_steps": 6, "report_to": [], "save_strategy": "no"}
SETTINGS |= {"use_cpu": True, "per_device_train_batch_size": 4}


def test_boundaries_in_a_batch():
    rows = Dataset.from_dict({"input_ids": [[1, 2, 3, 4], [5, 6]], "seq_lengths": [[3, 1], [2]]})
    for batch in (next(iter(lazy.Loader(rows, 2, shuffle=False))), lazy.Collator()(rows.to_list())):
        assert batch["position_ids"].tolist() == [[0, 1, 2, 0], [0, 1, 0, 1]]
        assert batch["labels"].tolist() == [[-100, 2, 3, -100], [-100, 6, -100, -100]]
        assert (batch["cu_seq_lens_q"].tolist(), batch["max_length_q"]) == ([0, 3, 4, 6, 8], 3)
    assert lazy.Collator(flatten=True)(rows.to_list())["position_ids"].tolist() == [[0, 1, 2, 0, 0, 1]]
    with pytest.raises(ValueError, match=r"use Collator\(packed=False\)"):
        lazy.Collator()([{"input_ids": [1]}])
    with pytest.raises(lazy.OptionError, match="a list for each row in 'labels'"):
        lazy.Collator(packed=False)([{"input_ids": [1], "labels": 0}])
    with pytest.raises(ValueError, match="would see each other"):
        lazy.Collator(packed=False)(rows.to_list())


@pytest.mark.parametrize("way", ["loader", "collator"])
def test_packed_rows_give_the_losses_of_the_documents_alone(tmp_path, tiny, way):
    store, model = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS[:30]), tiny), llama(tiny).eval()
    packed = lazy.blocks(store, 128, packing="best_fit")
    batches = (
        lazy.Loader(packed, 3, tensors="torch") if way == "loader" else [lazy.Collator(flatten=True)(packed.to_list())]
    )
    found, expected = (
        sorted(loss for batch in batches for loss in token_losses(model, batch)),
        losses_alone(model, store),
    )
    assert len(packed) < 15 and np.allclose(found, expected, atol=1e-4)


def test_padding_that_rows_already_have_is_not_learned():
    rows = Dataset.from_dict({"input_ids": [[5, 6, 9], [9, 9, 7]], "attention_mask": [[1, 1, 0], [0, 0, 1]]})
    batch = lazy.Collator(packed=False)(rows.to_list())
    assert (batch["labels"].tolist(), batch["attention_mask"].tolist()) == ([[5, 6], [7, -100]], [[1, 1], [1, 0]])
    for bounds in ({"position_ids": [0, 1, 0, 1, 0]}, {"seq_lengths": [2, 2, 1]}):
        packed = {"input_ids": [1, 2, 3, 4, 9], "attention_mask": [1, 1, 1, 1, 0], **bounds}
        assert lazy.Collator()([packed])["labels"].tolist() == [[-100, 2, -100, 4]]
    batch = next(iter(lazy.Loader(rows, 2, shuffle=False, labels=True)))
    assert (
        batch["labels"].tolist() == [[5, 6, -100], [-100, -100, 7]] and batch["input_ids"].tolist() == rows["input_ids"]
    )


def loss_falls(trainer):
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    return losses[-1] < losses[0] - 0.5


@pytest.mark.parametrize("kind", ["lm_chat", "lm_lines"])
def test_trainer_on_rows_of_one_document(tmp_path, kind):
    tokenizer = with_template("qwen", template("<s>{{ m.role }}<s>", "m.content", "</s>"))
    path = tmp_path / "a.jsonl"
    write_chats(path, chats(0, 60)) if kind == "lm_chat" else write_jsonl(path, TEXTS)
    rows = load_dataset(kind, data_files=str(path), tokenizer=tokenizer, block_size=256, split="train")
    arguments = transformers.TrainingArguments(tmp_path / "out", **SETTINGS)
    assert loss_falls(transformers.Trainer(llama(tokenizer), arguments, lazy.Collator(packed=False), rows))


def test_trainer_on_a_masked_model(tmp_path):
    bert = load(BERT)
    blocks = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), bert), 32)
    torch.manual_seed(0)
    model = transformers.BertForMaskedLM(transformers.BertConfig(**SIZES))
    arguments = transformers.TrainingArguments(tmp_path / "out", **SETTINGS)
    assert loss_falls(
        transformers.Trainer(model, arguments, transformers.DataCollatorForLanguageModeling(bert), blocks)
    )


@pytest.mark.parametrize("packing", [None, "best_fit"])
def test_sft_trainer(tmp_path, packing):
    tokenizer = with_template("qwen", template("<s>{{ m.role }}<s>", "m.content", "</s>"))
    options = {"tokenizer": tokenizer, "block_size": 256, "packing": packing, "split": "train"}
    dataset = load_dataset("lm_chat", data_files=write_chats(tmp_path / "a.jsonl", chats(0, 60)), **options)
    settings = trl.SFTConfig(tmp_path / "out", bf16=False, **SETTINGS)
    trainer = trl.SFTTrainer(llama(tokenizer), settings, train_dataset=dataset, processing_class=tokenizer)
    assert trainer.train_dataset.to_list() == dataset.to_list() and loss_falls(trainer)


@pytest.mark.parametrize(("kind", "workers"), [("plain", 0), ("plain", 2), ("sft", 0)])
def test_each_epoch_of_a_mixture_draws_on(tmp_path, tiny, kind, workers):
    rows = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny), 16)
    mixture, model, seen = lazy.mix([rows.take(40), rows.skip(40)], [1, 1], tokens=256), llama(tiny), set()
    model.model.embed_tokens.register_forward_pre_hook(lambda _, ids: seen.update(map(tuple, ids[0].tolist())))
    settings = {"dataloader_num_workers": workers, "dataloader_persistent_workers": workers > 0, **QUIET}
    if kind == "sft":
        trl.SFTTrainer(model, trl.SFTConfig(tmp_path, bf16=False, **settings), None, mixture, None, tiny).train()
    else:
        transformers.Trainer(model, transformers.TrainingArguments(tmp_path, **settings), None, mixture).train()
    assert len(seen) == 48 and seen <= set(map(tuple, rows["input_ids"]))


def test_a_mixture_resumes_within_a_later_epoch(tmp_path, tiny):
    rows = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny), 16)

    def seen(**resuming):
        mixture, model, found = lazy.mix([rows.take(40), rows.skip(40)], [1, 1], tokens=384), llama(tiny), []
        model.model.embed_tokens.register_forward_pre_hook(lambda _, ids: found.extend(ids[0].tolist()))
        arguments = transformers.TrainingArguments(tmp_path, **QUIET | {"save_strategy": "steps", "save_steps": 4})
        transformers.Trainer(model, arguments, None, mixture).train(**resuming)
        return found

    assert seen()[32:] == seen(resume_from_checkpoint=str(tmp_path / "checkpoint-4"))


@pytest.mark.parametrize("settings", [{"max_length": 8}, {"packing": True}], ids=str)
def test_sft_does_not_keep_a_mixture_to_one_epoch(tmp_path, tiny, settings):
    rows = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny), 16)
    arguments = trl.SFTConfig(tmp_path, bf16=False, **QUIET, **settings)
    with pytest.raises(lazy.OptionError, match="copy its first epoch"):
        trl.SFTTrainer(llama(tiny), arguments, None, lazy.mix([rows], [1]), None, tiny)


def test_accelerate_counts_on_from_the_epoch_that_was_set():
    mixture = lazy.mix([Dataset.from_dict({"input_ids": [[n] for n in range(99)]})], [1], tokens=8)
    loader = torch.utils.data.DataLoader(
        mixture, 2, shuffle=True, collate_fn=lambda rows: [r["input_ids"] for r in rows]
    )
    loader = accelerate.data_loader.prepare_data_loader(
        loader, num_processes=2, process_index=0, use_seedable_sampler=True
    )
    known = copy.deepcopy(mixture)
    mixture.set_epoch(3)
    for epoch in (3, 4):
        known.set_epoch(epoch)
        assert len(loader) == 2 and all(row in known["input_ids"][:] for batch in loader for row in batch)
