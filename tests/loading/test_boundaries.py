"""Packed rows under default arguments: each document has the loss that it has alone, or there is an error."""

import copy
from contextlib import nullcontext
from itertools import product

import datasets
import numpy as np
import pytest
import transformers

import hf_lazydata as lazy
from tests.support.models import QUIET, SIZES, llama, losses_alone, model_of, token_losses
from tests.support.texts import documents, write_jsonl

TEXTS = documents(0, 24, words=10)
IS_OLD = transformers.__version__.startswith("4.")  # its Trainer leaves the cache on, which hides the boundaries


@pytest.fixture
def store(tmp_path, tiny):
    return lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny)


def first_loss(trainer):
    return trainer.train().training_loss


def trainer_of(kind, tokenizer, rows, folder, count, model=None, **more):
    model, settings = model or llama(tokenizer), {"max_steps": 1, "per_device_train_batch_size": count, **QUIET}
    if kind == "sft":
        trl = pytest.importorskip("trl")
        settings = trl.SFTConfig(folder, bf16=False, **settings)
        return trl.SFTTrainer(model, settings, train_dataset=rows, processing_class=tokenizer, **more)
    arguments = transformers.TrainingArguments(folder, **settings)
    return transformers.Trainer(model, arguments, train_dataset=rows, **more)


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
    trainer = trainer_of(kind, tiny, rows, tmp_path / "out", count, data_collator=collator)
    with pytest.raises(lazy.OptionError, match="sees across") if IS_OLD and not collator else nullcontext():
        assert first_loss(trainer) == pytest.approx(np.mean(losses_alone(llama(tiny), alone)), abs=2e-4)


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
    trl = pytest.importorskip("trl")
    rows = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "b.jsonl", TEXTS * 12), tiny), 2048)
    assert trainer_of("sft", tiny, rows, tmp_path, 1).train_dataset.to_list() == rows.to_list()
    rows.map(lambda row: {"more": 1}).save_to_disk(tmp_path / "saved")
    changed = trainer_of("sft", tiny, datasets.load_from_disk(tmp_path / "saved"), tmp_path, 1).train_dataset
    assert changed["input_ids"][:] == rows["input_ids"][:]
    options = {"data_files": str(tmp_path / "b.jsonl"), "tokenizer": tiny, "block_size": 2048, "split": "train"}
    packed = datasets.load_dataset("lm_blocks", packing="best_fit", **options).map(lambda row: {"more": 1})
    assert trainer_of("sft", tiny, packed, tmp_path, 1).train_dataset.to_list() == packed.to_list()
    with pytest.raises(lazy.OptionError, match="packing them again"):
        trl.SFTTrainer(
            llama(tiny), trl.SFTConfig(tmp_path, bf16=False, packing=True, **QUIET), None, packed, None, tiny
        )
    settings = trl.SFTConfig(tmp_path, bf16=False, max_length=16, **QUIET)
    short = packed.map(lambda row: {name: row[name][:16] for name in ("input_ids", "labels", "position_ids")})
    assert trl.SFTTrainer(llama(tiny), settings, None, short, None, tiny).train_dataset[0] == short[0]
    assert len(trl.SFTTrainer(llama(tiny), settings, None, rows, None, tiny).train_dataset[0]["input_ids"]) == 16
    with pytest.raises(lazy.OptionError, match="would cut packed rows"):
        trl.SFTTrainer(llama(tiny), settings, None, lazy.blocks(store, 128, packing="best_fit"), None, tiny)


def test_a_collator_that_writes_its_own_positions_is_refused(store, tiny, tmp_path):
    rows, collator = lazy.blocks(store, 128, packing="best_fit"), transformers.DataCollatorWithFlattening()
    with pytest.raises(lazy.OptionError, match="sees across"):
        first_loss(trainer_of("plain", tiny, rows, tmp_path, 2, data_collator=collator))


def test_a_collator_of_ones_own_is_only_warned_of(store, tiny, tmp_path, caplog):
    rows, stock = lazy.blocks(store, 128, packing="best_fit"), transformers.DataCollatorWithFlattening()
    assert first_loss(trainer_of("plain", tiny, rows, tmp_path, 2, data_collator=lambda rows: stock(rows))) > 0
    assert "sees across" in caplog.text


@pytest.mark.parametrize("other", ["blocks", "ordinary"])
def test_plain_rows_among_packed_ones_are_one_sequence_each(store, tiny, other):
    plain = lazy.blocks(store, 128)
    alone = [*plain["input_ids"], *store]
    if other == "ordinary":
        plain = datasets.Dataset.from_list(
            [{"input_ids": ids, "attention_mask": [1] * 128} for ids in plain["input_ids"]]
        )
    rows = datasets.concatenate_datasets([plain, lazy.blocks(store, 128, packing="best_fit")]).to_list()
    batches = [lazy.Collator()(rows)]
    if other == "blocks":
        stock = transformers.default_data_collator([row | {"seq_lengths": None} for row in rows])
        batches.append(stock | {"use_cache": False})
    for batch in batches:
        assert np.allclose(sorted(token_losses(llama(tiny), batch)), losses_alone(llama(tiny), alone), atol=1e-3)


TWO = SIZES | {"num_hidden_layers": 2, "num_key_value_heads": 2}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 4, "mamba_chunk_size": 8}
MODELS = {
    "llama": SIZES,
    "gpt2": {"n_embd": 32, "n_layer": 1, "n_head": 2, "embd_pdrop": 0, "resid_pdrop": 0, "attn_pdrop": 0},
    "gpt_oss": TWO | {"head_dim": 16, "num_local_experts": 2, "num_experts_per_tok": 1, "sliding_window": 6},
    "opt": SIZES | {"ffn_dim": 32, "init_std": 0.3, "dropout": 0},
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
        assert "Collator(packed=False)" in str(error)
        assert kind not in ("llama", "gpt2") and (IS_OLD or kind not in ("gpt_oss", "opt"))
        return
    assert model.training
    found = sorted(token_losses(model.eval(), collator(rows.to_list())))
    assert np.allclose(found, losses_alone(model, store[:8]), atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "case"),
    [*product(MODELS, ["best fit"]), *product(["gpt2", "mamba", "mpt"], ["mapped", "stream", "sft", "our collator"])],
)
def test_a_trainer_with_default_arguments_is_right_or_refused(store, tiny, tmp_path, kind, case):
    rows, alone = lazy.blocks(store[:8], 128, packing="best_fit"), store[:8]
    if case == "stream":
        rows, alone = (
            lazy.blocks(store, 64, seq_lengths=True, streaming=True),
            stretches(lazy.blocks(store, 64).to_list()),
        )
    rows = rows.map(lambda row: {"unused": 1}).shuffle(0) if case == "mapped" else rows
    model, more = model_of(kind, len(tiny), **MODELS[kind]), {"data_collator": lazy.Collator()} if "our" in case else {}
    expected = np.mean(losses_alone(copy.deepcopy(model).eval(), alone))
    try:
        trainer = trainer_of(case, tiny, rows, tmp_path / "out", len(list(rows)), model, **more)
        assert first_loss(trainer) == pytest.approx(expected, abs=2e-3)
    except lazy.OptionError as error:
        assert "Collator(model=model)" in str(error) and (IS_OLD or kind not in ("llama", "gpt2"))


def test_a_model_that_cannot_be_tried_trains_with_a_warning(store, tiny, tmp_path, caplog):
    def only_in_training(module, inputs):
        if not module.training:
            raise RuntimeError("not now")

    (model := llama(tiny)).lm_head.register_forward_pre_hook(only_in_training)
    assert first_loss(trainer_of("plain", tiny, lazy.blocks(store, 128, packing="best_fit"), tmp_path, 2, model)) > 0
    assert "could not be tried on packed rows (not now" in caplog.text
