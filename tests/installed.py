"""What has to work with no extra. `make test-install` runs this in clean environments, outside the checkout."""

import importlib.resources
import json
import shutil
import subprocess
import sys
from pathlib import Path

from datasets import load_dataset, load_from_disk

import hf_lazydata as lazy

ROOT = Path(__file__).parent.parent
GPT2, TEXT = "openai-community/gpt2", str(ROOT / "examples/lighthouse.jsonl")

assert Path(lazy.__file__).is_relative_to(sys.prefix) and (importlib.resources.files(lazy) / "py.typed").is_file()
Path("chats.jsonl").write_text(json.dumps({"prompt": "Two and two?", "completion": "Four."}))
builders = {
    "lm_blocks": {"data_files": TEXT, "tokenizer": GPT2, "block_size": 16},
    "lm_lines": {"data_files": TEXT, "tokenizer": "google-bert/bert-base-uncased", "block_size": 16},
    "lm_chat": {"data_files": "chats.jsonl", "tokenizer": "HuggingFaceTB/SmolLM2-135M-Instruct", "block_size": 99},
    "parallel_text": {"source": ROOT / "examples/harbour.en", "target": ROOT / "examples/harbour.de"},
    "copy_task": {},
    "babi": {"data_dir": str(ROOT / "tests/data/babi"), "task_selection": [1]},
}
loaded = {name: load_dataset(name, split="train", **options) for name, options in builders.items()}
assert all(map(len, loaded.values()))

command = shutil.which("hf-lazydata", path=Path(sys.executable).parent)
build = [command, "build", TEXT, "--tokenizer", GPT2, "--block-size", "16"]
subprocess.run([*build, "--output", "out"], check=True)
subprocess.run([command, "inspect", "out", "--row", "0"], check=True)
assert list(load_from_disk("out")["train"]) == list(loaded["lm_blocks"])

for more, package in ((["--force", "--executor", "ray"], "ray"), (["--cache-dir", "s3://bucket"], "s3fs")):
    failed = subprocess.run([*build, *more], capture_output=True, text=True)
    assert failed.returncode == 1 and f"pip install {package}" in failed.stderr and "Traceback" not in failed.stderr
try:
    lazy.Loader(loaded["lm_blocks"], 2, tensors="torch")
except ModuleNotFoundError as error:
    assert "pip install torch" in str(error)
else:
    raise AssertionError("torch is installed, so this environment is not clean")
print("The installed package works.")
