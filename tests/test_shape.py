"""What holds for the whole package: typed public functions whose examples run, and one meaning for each class name."""

import ast
import doctest
import importlib
import inspect
import json
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import datasets
import pytest

import hf_lazydata as lazy
from hf_lazydata.tokenizing.text import Tokenize
from tests.support.texts import DATA, ROOT, documents, write_jsonl
from tests.support.tokenizers import GPT2

FILES = sorted((ROOT / "hf_lazydata").rglob("*.py"))
FUNCTIONS = [each for name in lazy.__all__ if inspect.isfunction(each := getattr(lazy, name))]
FUNCTIONS += [lazy.Loader.__init__, lazy.Task.loader, lazy.Task.batch_amount, lazy.Collator.__init__]
FUNCTIONS += [getattr(lazy.ParallelCorpus, name) for name in ("batch_sizes", "loader", "validation_loader")]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_help_shows_every_option_and_the_return_type(function):
    signature = inspect.signature(function)
    assert signature.return_annotation not in (Any, signature.empty)
    assert not any(each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL) for each in signature.parameters.values())
    listed = (function.__doc__ or "").partition("\nOptions:\n")[2]
    assert re.findall(r"^    (\w+): ?$", listed, re.MULTILINE) == []  # options without a description


def test_a_function_takes_its_options_as_any_other_would(tmp_path, tiny):
    store = lazy.tokenize(data=write_jsonl(tmp_path / "a.jsonl", ["one two"]), tokenizer=tiny, encoding=None)
    assert lazy.lines(store=store, block_size=3).to_list() == lazy.lines(store, 3).to_list()
    assert inspect.signature(lazy.blocks).parameters["drop_last"].default is True
    with pytest.raises(lazy.OptionError, match=r"blocks\(\) has no option 'strid'. Did you mean 'stride'"):
        lazy.blocks(store, 3, strid=1)
    with pytest.raises(TypeError, match="block_size"):
        lazy.blocks(store)


def test_no_class_name_is_used_twice():
    trees = [ast.parse(file.read_text()) for file in FILES]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_raised_revision_runs_the_jobs_again(tmp_path, tiny, monkeypatch):
    path = write_jsonl(tmp_path / "a.jsonl", documents(0, 20))
    store = lazy.tokenize(path, tiny)
    before = lazy.lines(store, 8)
    monkeypatch.setattr("hf_lazydata.rows.lines.Lines.revision", 99)
    after = lazy.lines(store, 8)
    assert after.cache_files != before.cache_files and after._fingerprint != before._fingerprint
    assert lazy.tokenize(path, tiny).report.jobs_run == 0
    monkeypatch.setattr(Tokenize, "revision", 99)
    assert lazy.tokenize(path, tiny).report.jobs_run == 1


@pytest.mark.parametrize("file", [file for file in FILES if ">>> " in file.read_text()], ids=lambda file: file.stem)
def test_the_examples_in_docstrings_run(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    Path("lighthouse.jsonl").rename("corpus.jsonl")
    shutil.copy(DATA / "text_dataset/input.txt", "lines.txt")
    Path("chats.json").write_text(json.dumps({"prompt": "Two and two?", "completion": "Four."}))
    store = lazy.tokenize("corpus.jsonl", GPT2)
    names = {"lazy": lazy, "datasets": datasets, "store": store, "blocks": lazy.blocks(store, 64)}
    module = importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
    result = doctest.testmod(module, globs={"__name__": "__main__", **names}, optionflags=doctest.ELLIPSIS)
    assert (result.failed, result.attempted) == (0, file.read_text().count(">>> "))
