"""huggingface_hub reads its endpoint when it is imported, so these run in processes of their own."""

import pytest

from tests.support import hub as stand_in
from tests.support.processes import run
from tests.support.texts import write

SCRIPT = """
import datasets
from .helpers.reading import read

class Poems(BASE):
    BUILDER_CONFIGS = [datasets.BuilderConfig("short"), datasets.BuilderConfig("long")]
    def _info(self):
        return datasets.DatasetInfo(features=datasets.Features(line=datasets.Value("string")))
    def _split_generators(self, dl_manager):
        names = self.config.data_files["train"] if self.config.data_files else [f"data/{self.config.name}.txt"] * 2
        return [datasets.SplitGenerator("train", gen_kwargs={"files": dl_manager.download(list(names))})]
    def _generate_examples(self, files):
        yield from enumerate({"line": line} for file in files for line in read(file))
"""
HELPER = "def read(file):\n    with open(file) as f:\n        return f.read().split()\n"
CLIENT = """
import json, sys, datasets
from datasets import load_dataset
import hf_lazydata

def lines(name="short", **options):
    try:
        return [row["line"] for row in load_dataset("someone/poems", name, split="train", **options)]
    except Exception as error:
        return f"{type(error).__name__}: {error}"
print(json.dumps([eval(call) for call in sys.argv[1:]]))
"""


@pytest.fixture
def hub():
    with stand_in.serving() as hub:
        yield hub


@pytest.fixture
def client(hub, tmp_path):
    def call(*calls, **environment):
        return run(CLIENT, *calls, cwd=tmp_path, HF_ENDPOINT=hub.url, HF_HOME=str(tmp_path / "home"), **environment)

    return call


@pytest.mark.parametrize("base", ["datasets.GeneratorBasedBuilder", "__import__('hf_lazydata').ShardedBuilder"])
def test_a_repository_with_a_script(hub, client, tmp_path, base):
    files = {"poems.py": SCRIPT.replace("BASE", base), "helpers/reading.py": HELPER, "data/long.txt": "x y z"}
    old = hub.push("someone/poems", {**files, "data/short.txt": "old"}, "v1")
    commit = hub.push("someone/poems", {**files, "data/short.txt": "a b"})
    write(tmp_path / "mine.txt", "my own")
    *found, untrusted, missing = client(
        "lines(trust_remote_code=True)",
        "lines('long', trust_remote_code=True, num_proc=2)",
        "lines(trust_remote_code=True, streaming=True)",
        "lines(trust_remote_code=True, revision='v1')",
        f"lines(trust_remote_code=True, revision='{old}', streaming=True)",
        "lines(trust_remote_code=True, data_files='mine.txt')",
        "lines(trust_remote_code=True, data_files='data/l*.txt')",
        "datasets.get_dataset_config_names('someone/poems', trust_remote_code=True)",
        "lines()",
        "lines(trust_remote_code=True, revision='v9')",
    )
    twice = [list("abab"), list("xyzxyz"), list("abab"), ["old"] * 2, ["old"] * 2]
    assert found == [*twice, ["my", "own"], list("xyz"), ["short", "long"]]
    assert "UntrustedScriptError" in untrusted and f"/datasets/someone/poems/blob/{commit}/poems.py" in untrusted
    assert "Revision 'v9' doesn't exist" in missing

    trusted, untrusted = client("lines(trust_remote_code=True)", "lines()", HF_HUB_OFFLINE="1")
    assert trusted == list("abab") and "UntrustedScriptError" in untrusted

    # Rows that datasets 3 left in the cache must not stand in for the script.
    (tmp_path / "cache/someone___poems/short/0.0.0/abc").mkdir(parents=True)
    hub.push("someone/poems", {**files, "data/short.txt": "new"})
    trusted, untrusted = client("lines(trust_remote_code=True)", "lines()")
    assert trusted == ["new"] * 2 and "UntrustedScriptError" in untrusted


def test_other_repositories_are_left_alone(hub, client):
    assert "DatasetNotFoundError" in client("lines(None)")[0]
    hub.push("someone/poems", {"train.jsonl": '{"line": "plain"}\n'})
    assert client("lines(None, data_files='train.jsonl')") == [["plain"]]
