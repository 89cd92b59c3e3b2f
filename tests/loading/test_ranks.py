"""Two ranks under torchrun, with default arguments."""

import json
import subprocess
import sys

import numpy as np
import pytest

import hf_lazydata as lazy
from tests.support.models import llama, losses_alone
from tests.support.texts import ROOT, documents, write, write_jsonl

SCRIPT = """
import json, os, torch, transformers
from datasets.distributed import split_dataset_by_node
import hf_lazydata as lazy
from tests.support.models import QUIET, llama

tokenizer, rank = transformers.AutoTokenizer.from_pretrained("tokenizer"), int(os.environ["RANK"])
store = lazy.tokenize("a.jsonl", tokenizer, max_shard_size=1500)
found = {"loader": [batch["input_ids"].tolist() for batch in lazy.Loader(lazy.blocks(store, 16), 8)]}
stream = split_dataset_by_node(lazy.blocks(store, 16, streaming=True), rank, 2)
found["stream"] = [row["input_ids"] for row in stream]
for streaming in (False, True):
    for collator in (None, lazy.Collator()):
        settings = {"max_steps": 1, "logging_steps": 1, "per_device_train_batch_size": 4}
        arguments = transformers.TrainingArguments("out", **settings, **QUIET)
        rows = lazy.blocks(store, 64, seq_lengths=True, streaming=streaming).take(8)
        trainer = transformers.Trainer(llama(tokenizer), arguments, collator, rows)
        found.setdefault("losses", []).append(trainer.train().training_loss)
model, mixture = llama(tokenizer), lazy.mix([lazy.blocks(store, 16)], [1], tokens=256)
model.model.embed_tokens.register_forward_pre_hook(lambda _, ids: found.setdefault("mixed", []).extend(ids[0].tolist()))
transformers.Trainer(model, transformers.TrainingArguments("out", **QUIET), None, mixture).train()
json.dump(found, open(f"{rank}.json", "w"))
"""


def test_two_ranks(tmp_path, tiny, monkeypatch):
    tiny.save_pretrained(tmp_path / "tokenizer")
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", documents(0, 60, words=12)), tiny)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launcher, "--rdzv-endpoint=127.0.0.1:0", write(tmp_path / "train.py", SCRIPT)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr[-4000:]
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    rows = lazy.blocks(store, 16)["input_ids"][:]
    assert sorted(row for batch in first["loader"] + second["loader"] for row in batch) == sorted(rows)
    assert len(first["loader"]) == len(second["loader"]) and len(first["stream"]) == len(second["stream"])
    assert {*map(tuple, first["stream"] + second["stream"])} == {*map(tuple, rows)}
    assert len({*map(tuple, first["mixed"] + second["mixed"])}) == 3 * 16
    packed = lazy.blocks(store, 64, seq_lengths=True).take(8)
    alone = [part for row in packed for part in np.split(row["input_ids"], np.cumsum(row["seq_lengths"])[:-1])]
    assert first["losses"] == pytest.approx([np.mean(losses_alone(llama(tiny), alone))] * 4, abs=2e-4)
