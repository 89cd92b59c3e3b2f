import subprocess
import sys
from pathlib import Path

import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.command import command
from tests.support.texts import documents, write, write_jsonl
from tests.support.tokenizers import GPT2


def test_build_prints_the_report_and_fills_the_cache(tmp_path, capsys, gpt2):
    texts = documents(0, 50)
    path = write_jsonl(tmp_path / "a.jsonl", texts)
    code, output = command(capsys, "build", path, "--tokenizer", GPT2, "--block-size", 32)
    assert code == 0 and "engine" in output and "50 read = 50 kept" in output
    dataset = load_dataset("lm_blocks", data_files=path, tokenizer=gpt2, block_size=32, split="train")
    assert lazy.inspect(dataset).jobs_run == 0 and oracle.rows(dataset) == oracle.blocks(gpt2, texts, 32)


def test_a_mistake_gets_a_message_without_terminal_codes(tmp_path, capsys):
    path = write(tmp_path / "a\x1b[2J.jsonl", '{"\\u001b[31m": 1}')
    code, output = command(capsys, "build", path, "--tokenizer", GPT2, "--block-size", 32)
    assert code == 1 and "line 1: there is no column" in output
    assert "\x1b" not in output and "Traceback" not in output
    assert command(capsys, "build", path, "--tokenizer", GPT2, "--block-size", 0)[0] == 2


@pytest.mark.parametrize(
    "name", ["build", "prepare", "inspect", "export", "verify", "run", "cache list", "cache prune"]
)
def test_help_has_an_example(capsys, name):
    code, output = command(capsys, *name.split(), "--help")
    assert code == 0 and f"Example: hf-lazydata {name}" in output


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        (1, "inspect missing"),
        (1, "inspect a.txt"),
        (1, "export missing out"),
        (1, "verify missing"),
        (1, "prepare out --source a.txt --target missing"),
        (1, f"build a.txt --tokenizer {GPT2} --block-size 2 --output a.txt"),
        (1, f"build a.txt --tokenizer {GPT2} --block-size 2 --cache-dir a.txt"),
        (2, f"build a.txt --tokenizer {GPT2} --block-size 2 --output out --format csv"),
        (2, f"build a.txt --tokenizer {GPT2} --block-size 2 --executor slurm"),
        (2, f"build nowhere://a.txt --tokenizer {GPT2} --block-size 2"),
        (2, "inspect a.txt --storage-options anon"),
        (2, "cache list --cache-dir s3://bucket"),
        (2, "build a.txt"),
    ],
)
def test_a_mistake_gets_its_exit_code_and_no_traceback(tmp_path, monkeypatch, capsys, code, arguments):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.txt", "one two three")
    found, output = command(capsys, *arguments.split())
    assert found == code and "Error: " in output


def test_the_installed_command_leaves_torch_alone(tmp_path):
    arguments = [
        "build",
        write(tmp_path / "a.txt", "one two"),
        "--tokenizer",
        GPT2,
        "--block-size",
        "2",
        "--output",
        tmp_path / "out",
    ]
    script = Path(sys.executable).with_name("hf-lazydata")
    done = subprocess.run([sys.executable, "-X", "importtime", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "torch._C" not in done.stderr and "PyTorch" not in done.stderr
