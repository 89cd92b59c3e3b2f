"""Tokenizers as people have them."""

import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import documents, write, write_jsonl
from tests.support.tokenizers import load


def test_the_command_and_python_share_the_cache_of_a_python_tokenizer(tmp_path):
    load("python").save_pretrained(folder := tmp_path / "tokenizer")
    arguments = ["build", path := write(tmp_path / "a.txt", "one two"), "--tokenizer", folder, "--block-size", "2"]
    script = Path(sys.executable).with_name("hf-lazydata")
    outputs = [subprocess.check_output([script, *arguments], text=True) for _ in range(2)]
    assert "1 run, 0 reused" in outputs[0] and "0 run, 1 reused" in outputs[1]
    assert lazy.tokenize(path, folder).report.jobs_run == 0


def test_a_key_that_cannot_be_computed_is_told(tmp_path, caplog):
    tokenizer = copy.deepcopy(load("python"))
    tokenizer.numbers = (number for number in range(3))
    assert [lazy.tokenize(write(tmp_path / "a.txt", "one"), tokenizer).report.jobs_run for _ in range(2)] == [1, 1]
    assert "cannot tell whether the tokenizer ByT5Tokenizer has changed" in caplog.text


def test_tekken_beside_mistral_common(tmp_path):
    import mistral_common
    from transformers import tokenization_mistral_common as wrapping

    shutil.copy(Path(mistral_common.__file__).parent / "data/tekken_240911.json", tmp_path / "tekken.json")
    load("llama3").save_pretrained(tmp_path)  # a real repository has a tokenizer.json too
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    write(tmp_path / "tokenizer_config.json", json.dumps({k: v for k, v in config.items() if k != "tokenizer_class"}))
    write(tmp_path / "config.json", '{"model_type": "mistral"}')
    wrapper = getattr(wrapping, "MistralCommonBackend", None) or wrapping.MistralCommonTokenizer
    texts, wrapper = documents(0, 50), wrapper.from_pretrained(tmp_path)
    store = lazy.tokenize(path := write_jsonl(tmp_path / "a.jsonl", texts), tmp_path)
    assert oracle.rows(lazy.blocks(store, 32)) == oracle.blocks(load("llama3"), texts, 32)
    for function in (lazy.tokenize, lazy.tokenize_chats):
        with pytest.raises(lazy.LazyDataError, match="Pass the tokenizer's name or folder"):
            function(path, wrapper)
