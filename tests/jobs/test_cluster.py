"""Builds on Ray. Each client is a process of its own, so that this one never joins a cluster."""

import json
import sys

import pytest

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.cluster import ray_environment, running_cluster
from tests.support.processes import run
from tests.support.texts import documents, jsonl, write, write_jsonl

pytestmark = pytest.mark.xdist_group("ray")

TEXTS = documents(0, 600)
CLIENT = """
import json, sys, datasets, hf_lazydata as lazy

def load(path, options):
    try:
        dataset = datasets.load_dataset(path, split="train", executor="ray", **options)
    except lazy.LazyDataError as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {**dataset.to_dict(), "ran": lazy.inspect(dataset).jobs_run if "input_ids" in dataset.features else None}

found = [load(*call) for call in json.loads(sys.argv[1])]
import ray
nodes = [node["NodeManagerAddress"] for node in ray.nodes()]
ray.shutdown()  # or its notes on dead workers would mix with the answer
print(json.dumps([*found, nodes]))
"""
SCRIPT = """
import os, signal, datasets, hf_lazydata as lazy
from .util import shape

class Notes(lazy.ShardedBuilder):
    DIVIDE = "files"
    def _info(self):
        return datasets.DatasetInfo()
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"files": list(self.config.data_files["train"])})]
    def _generate_examples(self, files):
        for number, word in enumerate(open(files[0]).read().split()):
            if word == "always" or (word == "once" and not os.path.exists("killed")):
                open("killed", "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            yield number, {"text": shape(word), "home": os.environ["HF_MODULES_CACHE"]}
"""
# Encoding is where a worker dies here: the class goes to the workers by value.
DYING = """
import json, os, signal, sys, hf_lazydata as lazy, hf_lazydata.api, hf_lazydata.tokenizing.text

class Dying(hf_lazydata.tokenizing.text.Tokenize):
    __orig_bases__ = (hf_lazydata.tokenizing.text.Tokenize,)  # or dill would rebuild it on its generic base
    def write(self, piece, *arguments):
        import os, signal
        counts = super().write(piece, *arguments)
        if piece.spans[0].extent.start and not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return counts

hf_lazydata.api.Tokenize = Dying
store = lazy.tokenize("a.jsonl", "tokenizer", executor="ray", piece_size=20_000)
sys.modules["ray"].shutdown()
print(json.dumps(lazy.blocks(store, 32)["input_ids"][:]))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as environment:
        yield environment


@pytest.fixture
def options(tiny, tmp_path):
    tiny.save_pretrained(tmp_path / "tokenizer")
    write_jsonl(tmp_path / "a.jsonl", TEXTS)
    return {"data_files": "a.jsonl", "tokenizer": "tokenizer", "block_size": 32, "piece_size": 20_000}


def test_the_lm_builders(cluster, options, tiny, tmp_path, s3):
    write(tmp_path / "begun.jsonl", jsonl(TEXTS[::-1]) + b"{oops\n")
    with pytest.raises(lazy.InputError):
        lazy.tokenize(tmp_path / "begun.jsonl", tiny, piece_size=20_000)
    write_jsonl(tmp_path / "mended.jsonl", TEXTS[::-1])
    s3.fs.pipe(url := f"{s3.bucket}/a.jsonl", jsonl(TEXTS))
    calls = [
        ("lm_blocks", options),
        ("lm_blocks", options | {"data_files": "begun.jsonl"}),
        ("lm_blocks", options | {"data_files": "mended.jsonl"}),
        ("lm_lines", options | {"data_files": url, "cache_dir": s3.bucket, "storage_options": s3.options}),
        ("lm_blocks", options | {"cache_dir": "/proc/self/cwd/unshared"}),  # another folder in each process
    ]
    blocks, bad, finished, lines, unshared, nodes = run(CLIENT, json.dumps(calls), cwd=tmp_path, **cluster)
    assert len(nodes) == 2 and blocks["ran"] > 3 and blocks["input_ids"] == oracle.blocks(tiny, TEXTS, 32)
    assert bad["error"].startswith("InputError") and "begun.jsonl, line 601" in bad["error"]
    assert finished["ran"] == 1 and finished["input_ids"] == oracle.blocks(tiny, TEXTS[::-1], 32)
    assert lines["ran"] > 3 and lines["input_ids"] == oracle.lines(tiny, TEXTS, 32)
    assert "shared folder or a bucket" in unshared["error"] and not list(tmp_path.glob("unshared/*/jobs/*"))


def test_a_worker_is_killed_with_its_job_half_stored(cluster, options, tiny, tmp_path):
    assert run(DYING, cwd=tmp_path, **cluster) == oracle.blocks(tiny, TEXTS, 32) and (tmp_path / "killed").exists()


def test_a_script_is_shipped_and_outlives_its_workers(cluster, tmp_path):
    write(tmp_path / "notes/notes.py", SCRIPT)
    write(tmp_path / "notes/util.py", "shape = str.upper")
    for name, text in {"a": "one two", "b": "three once four", "c": "always"}.items():
        write(tmp_path / f"{name}.txt", text)
    calls = [("notes", {"data_files": f"[{names}].txt", "trust_remote_code": True}) for names in ("ab", "abc")]
    found, failed, _ = run(CLIENT, json.dumps(calls), cwd=tmp_path, **cluster)
    assert found["text"] == ["ONE", "TWO", "THREE", "ONCE", "FOUR"] and (tmp_path / "killed").exists()
    assert set(found["home"]) == {f"{cluster['HOME']}/modules"}
    assert failed["error"].startswith("WorkerError") and "c.txt" in failed["error"]


def test_without_a_cluster_one_is_started_on_loopback(options, tiny, tmp_path):
    environment = ray_environment(tmp_path / "home") | {
        "RAY_ADDRESS": "local",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    }
    found, nodes = run(CLIENT, json.dumps([("lm_blocks", options)]), cwd=tmp_path, **environment)
    assert found["input_ids"] == oracle.blocks(tiny, TEXTS, 32) and nodes == ["127.0.0.1"]


def test_without_ray(options, tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ModuleNotFoundError, match="pip install ray"):
        lazy.tokenize(tmp_path / "a.jsonl", tiny, executor="ray")


def test_a_job_that_is_killed_for_memory_is_not_retried_for_ever(options, tmp_path):
    short_of_memory = {"RAY_memory_usage_threshold": "0.005", "RAY_memory_monitor_refresh_ms": "50"}
    environment = ray_environment(tmp_path / "home") | {"RAY_ADDRESS": "local", **short_of_memory}
    failed, _ = run(CLIENT, json.dumps([("lm_blocks", options | {"piece_size": "1GB"})]), cwd=tmp_path, **environment)
    assert "in 4 tries (OutOfMemoryError)" in failed["error"]
