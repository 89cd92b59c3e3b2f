"""Checks that are too slow for every change, and the locks. They need a package index.

python -m tests.compatibility PYTHON...    prints the table of docs/compatibility.md, and fails if a check does
python -m tests.compatibility --lock       writes requirements/
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
FRAMEWORKS = ["axolotl", "llamafactory", "unsloth", "torchtitan", "ai2-olmo-core", "trl", "lm-eval", "vllm"]
SHOWN = ["datasets", "transformers", "tokenizers", "pyarrow", "numpy"]
TOKENIZERS = {".venv/oldest": ["0.22.0", "0.22.1", "0.22.2"], ".venv": ["0.23.1", "0.23.2", "0.23.3"]}
TORCH = "torch==2.13.0"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def call(*command, **options):
    return subprocess.run([*map(str, command)], check=True, cwd=ROOT, text=True, **options)


def uv(*arguments, **options):
    return call(sys.executable, "-m", "uv", "--quiet", *arguments, **options)


def resolved(requirements, python):
    options = ["--python-version", python, "--no-annotate", "--no-header"]
    pins = uv("pip", "compile", "-", *options, input="\n".join(requirements), stdout=subprocess.PIPE).stdout
    return dict(re.findall(r"^([\w.-]+)==(\S+)", pins, re.MULTILINE))


def lock():
    lowest = [re.sub(r">=([\d.]+)[^;]*", r"==\1", each) for each in PROJECT["dependencies"]]
    for name, requirements in {"newest": [".[test]"], "oldest": [".[test-core]", *lowest]}.items():
        pins = resolved([*requirements, TORCH], "3.11")
        # These follow from the build of torch that a machine gets.
        kept = (f"{key}=={pin}" for key, pin in pins.items() if not re.match("nvidia|cuda|triton", key))
        (ROOT / f"requirements/{name}.txt").write_text("\n".join(["# Written by `make lock`.", *kept, ""]))


def frameworks():
    print(f"| Framework | {' | '.join(SHOWN)} |\n|{'---|' * (len(SHOWN) + 1)}")
    for name in FRAMEWORKS:
        alone, together = resolved([name], "3.12"), resolved([name, "."], "3.12")
        assert together[name] == alone[name], f"hf_lazydata drags {name} back to {together[name]}"
        print(f"| {name} {together[name]} | {' | '.join(together[each] for each in SHOWN)} |", flush=True)


def sweeps():
    for environment, releases in TOKENIZERS.items():
        python = ROOT / environment / "bin/python"
        for release in releases:
            with tempfile.TemporaryDirectory() as folder:
                uv("pip", "install", "--python", python, "--no-deps", "--target", folder, f"tokenizers=={release}")
                print(f"tokenizers {release}", flush=True)
                call(python, "-m", "pytest", "-q", "-n2", "tests/engines", env=os.environ | {"PYTHONPATH": folder})


def other_python(interpreter):
    """All tests but those of Ray and the notebooks, on the newest releases that there are for it."""
    with tempfile.TemporaryDirectory() as folder:
        uv("venv", "--python", interpreter, folder)
        uv("pip", "install", "--python", python := f"{folder}/bin/python", "--editable", ".[test]", TORCH)
        call(python, "--version")
        left_out = ["--ignore=tests/jobs/test_cluster.py", "--ignore=tests/test_notebooks.py"]
        call(python, "-m", "pytest", "-q", "-n2", "--dist", "loadgroup", *left_out)


if __name__ == "__main__":
    if sys.argv[1:] == ["--lock"]:
        lock()
    else:
        frameworks()
        sweeps()
        for interpreter in sys.argv[1:]:
            other_python(interpreter)
