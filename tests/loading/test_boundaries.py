"""Packed rows under default arguments: each document has the loss that it has alone, or there is an error."""

import copy

import numpy as np
import pytest
import transformers
import trl

import hf_lazydata as lazy
from tests.support.models import QUIET, SIZES, llama, losses_alone, model_of, token_losses
from tests.support.texts import documents, write_jsonl

TEXTS = documents(0, 24, words=10)


@pytest.fixture
def store(tmp_path, tiny):
    return lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny)


def first_loss(trainer):
    return trainer.train().training_loss


def trainer_of(kind, tokenizer, rows, folder, count, **more):
    settings = {"max_steps": 1, "per_device_train_batch_size": count, **QUIET}
    if kind == "sft":
        settings = trl.SFTConfig(folder, bf16=False, **settings)
        return trl.SFTTrainer(llama(tokenizer), settings, train_dataset=rows, processing_class=tokenizer, **more)
    arguments = transformers.TrainingArguments(folder, **settings)
    return transformers.Trainer(llama(tokenizer), arguments, train_dataset=rows, **more)


def stretches(rows):
    """Told by the BOS that opens each document."""
    for ids in (row["input_ids"] for row in rows):
        starts = [0, *(at for at, id in enumerate(ids) if at and id == rows[0]["input_ids"][0])]
        yield from (ids[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True))


@pytest.mark.parametrize("collator", [None, lazy.Collator()], ids=["default", "ours"])
@pytest.mark.parametrize("kind", ["plain", "sft"])
@pytest.mark.parametrize("case", ["best fit", "long rows", "blocks", "stream"])
def test_the_loss_is_that_of_the_documents_alone(store, tiny, tmp_path, kind, case, collator):
    if case in ("blocks", "stream"):
        rows = lazy.blocks(store, 64, seq_lengths=True, streaming=case == "stream")
        alone, count = stretches(plain := lazy.blocks(store, 64).to_list()), len(plain)
    else:
        store = lazy.tokenize(write_jsonl(tmp_path / "b.jsonl", TEXTS * 4), tiny) if case == "long rows" else store
        rows = lazy.blocks(store, 2048 if case == "long rows" else 128, packing="best_fit")
        alone, count = store, len(rows)
    found = first_loss(trainer_of(kind, tiny, rows, tmp_path / "out", count, data_collator=collator))
    assert found == pytest.approx(np.mean(losses_alone(llama(tiny), alone)), abs=2e-4)


@pytest.mark.parametrize("way", ["processing_class", "DataCollatorForSeq2Seq", "DataCollatorForLanguageModeling"])
def test_a_collator_that_adds_a_mask_is_right_or_loud(store, tiny, tmp_path, way):
    (tokenizer := copy.deepcopy(tiny)).pad_token = "</s>"
    more = {"processing_class": tokenizer}
    if way != "processing_class":
        more = {"data_collator": getattr(transformers, way)(tokenizer, **{"mlm": False} if "Lang" in way else {})}
    rows = lazy.blocks(store, 128, packing="best_fit")
    with pytest.raises((ValueError, TypeError, RuntimeError)):
        first_loss(trainer_of("plain", tokenizer, rows, tmp_path / "out", len(rows), **more))


def test_sft_keeps_long_blocks_whole_unless_told(store, tiny, tmp_path):
    rows = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "b.jsonl", TEXTS * 12), tiny), 2048)
    assert trainer_of("sft", tiny, rows, tmp_path, 1).train_dataset.to_list() == rows.to_list()
    settings = trl.SFTConfig(tmp_path, bf16=False, max_length=16, **QUIET)
    assert len(trl.SFTTrainer(llama(tiny), settings, None, rows, None, tiny).train_dataset[0]["input_ids"]) == 16
    with pytest.raises(lazy.OptionError, match="would cut packed rows"):
        trl.SFTTrainer(llama(tiny), settings, None, lazy.blocks(store, 128, packing="best_fit"), None, tiny)


TWO = SIZES | {"num_hidden_layers": 2, "num_key_value_heads": 2}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 4, "mamba_chunk_size": 8}
MODELS = {
    "llama": SIZES,
    "gpt2": {"n_embd": 32, "n_layer": 1, "n_head": 2},
    "gpt_oss": TWO | {"head_dim": 16, "num_local_experts": 2, "num_experts_per_tok": 1, "sliding_window": 6},
    "opt": {"hidden_size": 32, "ffn_dim": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "init_std": 0.3},
    "bloom": {"hidden_size": 32, "n_layer": 1, "n_head": 2},
    "mpt": {"d_model": 32, "n_layers": 1, "n_heads": 2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4},
    "lfm2": TWO | {"layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": TWO | MAMBA | {"layer_types": ["mamba", "attention"], "num_local_experts": 0},
    "falcon_h1": TWO | MAMBA | {"mamba_d_ssm": 64},
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_gets_what_it_needs_or_is_refused(store, tiny, kind):
    model, rows = model_of(kind, len(tiny), **MODELS[kind]), lazy.blocks(store[:8], 128, packing="best_fit")
    try:
        collator = lazy.Collator(model=model)
    except lazy.OptionError as error:
        assert "Collator(packed=False)" in str(error) and kind not in ("llama", "gpt2", "gpt_oss", "opt")
        return
    assert model.training
    found = sorted(token_losses(model.eval(), collator(rows.to_list())))
    assert np.allclose(found, losses_alone(model, store[:8]), atol=2e-3)
