"""Tools that call `load_dataset` themselves, and know nothing of the plugin."""

import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import datasets
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support.command import command
from tests.support.texts import write

SCRIPT = """
import datasets

class Sums(datasets.GeneratorBasedBuilder):
    def _info(self):
        return datasets.DatasetInfo()
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("test")]
    def _generate_examples(self):
        yield 0, {"question": "Two and two?", "answer": "Four"}
"""
TOOL = """
import json, multiprocessing, sys

def load(_):
    from datasets import load_dataset
    try:
        return load_dataset("sums", split="test")[0]["answer"]
    except Exception as error:
        return type(error).__name__

if __name__ == "__main__":
    light = "datasets" not in sys.modules
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(json.dumps([light, getattr(sys, "customized", False), sys.argv[1:], load(0), *pool.map(load, [0])]))
    sys.exit(7)
"""
COMMAND = Path(sys.executable).with_name("hf-lazydata")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "sums/sums.py", SCRIPT)
    write(tmp_path / "tool.py", TOOL)
    write(tmp_path / "own/sitecustomize.py", "import sys; sys.customized = True")


@pytest.mark.parametrize(
    ("start", "answer"),
    [
        ([COMMAND, "run", "--trust-remote-code", "tool.py"], "Four"),
        ([COMMAND, "run", sys.executable, "tool.py"], "UntrustedScriptError"),
        ([sys.executable, "tool.py"], "RuntimeError"),  # installing the package changes nothing
    ],
)
def test_a_tool_and_its_workers(tmp_path, start, answer):
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "own")}
    done = subprocess.run([*start, "--help", "--trust-remote-code"], env=environment, capture_output=True, text=True)
    assert json.loads(done.stdout) == [True, True, ["--help", "--trust-remote-code"], answer, answer]
    assert done.returncode == 7


def test_a_program_that_is_not_there(capsys):
    assert command(capsys, "run", "no-such-tool") == (
        1,
        "Error: There is no program 'no-such-tool'. Install it in this environment, or give its path.\n",
    )


@pytest.mark.parametrize(
    ("variable", "setting", "argument", "runs"),
    [
        ("1", None, None, True),
        ("true", None, None, True),
        ("", True, None, True),
        ("0", False, True, True),
        ("ask", None, None, False),
        ("0", None, None, False),
        ("1", False, None, False),
        ("1", True, False, False),
    ],
)
def test_the_argument_outranks_the_setting_and_that_the_variable(monkeypatch, variable, setting, argument, runs):
    monkeypatch.setenv("HF_DATASETS_TRUST_REMOTE_CODE", variable)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_TRUST_REMOTE_CODE", setting, raising=False)
    with nullcontext() if runs else pytest.raises(lazy.LazyDataError, match="trust_remote_code=True"):
        assert load_dataset("sums", split="test", trust_remote_code=argument)[0]["answer"] == "Four"


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("import datasets.load; del datasets.load.import_main_class", "has moved .*import_main_class"),
        ("import datasets; del datasets.DatasetBuilder._as_dataset", "has moved .*_as_dataset is gone"),
        ("import datasets.table as t; t.MemoryMappedTable._apply_replays = len", "has moved .*replays"),
        ("import sys; sys.platform = 'win32'", "inside WSL"),
    ],
)
def test_importing_says_what_cannot_work(before, message):
    done = subprocess.run([sys.executable, "-c", f"{before}; import hf_lazydata"], capture_output=True, text=True)
    assert done.returncode and re.search(message, done.stderr.splitlines()[-1])
