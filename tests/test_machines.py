"""Containers, other start methods, and clients that do not survive a fork."""

import multiprocessing
import os
import re
import sys
import types

import fsspec
import pytest

import hf_lazydata as lazy
from hf_lazydata.base import machine
from hf_lazydata.errors import shown
from hf_lazydata.io import service
from hf_lazydata.jobs import processes
from tests.support import oracle
from tests.support.processes import run
from tests.support.texts import documents, write, write_jsonl

GB = 10**9


@pytest.fixture
def host(tmp_path, monkeypatch):
    """192 cores and 1 TB. It returns a function that sets the control groups."""
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda _: range(192), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=1000 * GB))
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    return lambda files: [write(tmp_path / name, str(text)) for name, text in files.items()]


@pytest.mark.parametrize(
    ("files", "cores", "workers"),
    [
        ({}, 192, 192),
        ({"own": "0::/\n", "cpu.max": "max 100000", "memory.max": "max"}, 192, 192),
        ({"own": "0::/\n", "cpu.max": "400000 100000"}, 4, 4),
        ({"own": "0::/pod/box\n", "pod/cpu.max": "150000 100000", "pod/box/cpu.max": "800000 100000"}, 2, 2),
        ({"own": "0::/job\n", "job/memory.max": 5 * GB}, 192, 3),
        ({"own": "0::/\n", "memory.max": GB // 10}, 192, 1),
        (
            {"own": "4:cpu,cpuacct:/\n", "cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 9},
            192,
            192,
        ),
        (
            {
                "own": "4:cpu,cpuacct:/docker/outside\n2:memory:/docker/outside\n",
                "cpu,cpuacct/cpu.cfs_quota_us": 600_000,
                "cpu,cpuacct/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 7 * GB,
            },
            6,
            4,
        ),
    ],
)
def test_workers_keep_within_the_quota_and_the_memory(host, files, cores, workers):
    host(files)
    assert (machine.cores(), machine.workers(GB)) == (cores, workers)


def test_a_small_pod_on_a_large_host_starts_no_processes(host, tmp_path, tiny, monkeypatch):
    host({"own": "0::/\n", "cpu.max": "400000 100000"})
    monkeypatch.setattr("hf_lazydata.jobs.running.map_in_processes", None)
    texts = documents(0, 200)
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", texts), tiny, piece_size=2000)
    assert oracle.rows(lazy.blocks(store, 16)) == oracle.blocks(tiny, texts, 16)


@pytest.mark.parametrize(
    ("default", "fixed", "method"),
    [("forkserver", "forkserver", "fork"), ("spawn", "spawn", "fork"), ("fork", "spawn", "spawn")],
)
def test_the_platforms_default_is_not_the_users_choice(monkeypatch, default, fixed, method):
    monkeypatch.setattr(service, "_clients", {})
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: [default])
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: fixed)
    assert processes.start_method() == method


def test_the_user_can_still_choose_a_start_method_after_a_build():
    code = """
        import multiprocessing
        from hf_lazydata.io.progress import progress_bar
        from hf_lazydata.jobs.processes import start_method
        with progress_bar("Working", 1, "B"):
            before = start_method()
        multiprocessing.set_start_method("spawn")
        print([int(before == "fork"), int(start_method() == "spawn")])
    """
    assert run(code, HF_DATASETS_DISABLE_PROGRESS_BARS="0") == [1, int(sys.platform != "darwin")]


class Azure(fsspec.AbstractFileSystem):
    files = {}

    @classmethod
    def _strip_protocol(cls, path):
        return re.sub(r"^\w+://([^/@]+)(@[^/]+)?", r"\1", path).strip("/")

    def ls(self, path, detail=True, **options):
        below = f"{path}/" if path else ""
        names = {name.removeprefix(below).partition("/")[0] for name in self.files if name.startswith(below)}
        kinds = {below + name: self.files.get(below + name) for name in names}
        return [{"name": n, "size": len(d or ""), "type": "file" if d else "directory"} for n, d in kinds.items()]

    def cat_file(self, path, start=None, end=None):
        return self.files[path][start:end]


@pytest.fixture
def cloud(monkeypatch):
    monkeypatch.setattr(service, "_clients", {})
    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda protocol: Azure)
    monkeypatch.setattr(fsspec, "filesystem", lambda protocol, **options: Azure())
    monkeypatch.setattr(Azure, "files", {"corpus/web/a.txt": b"one two", "corpus/web/b.txt": b"three"})


@pytest.mark.parametrize("end", ["", "/*.txt"])
def test_an_azure_container_is_no_login(cloud, tiny, end):
    folder = "abfs://corpus@team.dfs.core.windows.net/web"
    store = lazy.tokenize(folder + end, tiny)
    assert oracle.rows(lazy.lines(store, 32)) == oracle.lines(tiny, ["one two", "three"], 32)
    assert sorted(lazy.inspect(store).sources) == [f"{folder}/a.txt", f"{folder}/b.txt"]
    assert shown("abfs://me:secret@team.dfs.core.windows.net/web") == "abfs://team.dfs.core.windows.net/web"


def test_gcs_is_not_used_across_a_fork(cloud, tiny):
    stream = lazy.lines(lazy.tokenize("gs://corpus/web", tiny, streaming=True), 32)
    assert processes.start_method() == "spawn"
    if not (child := os.fork()):
        try:
            list(stream)
        except lazy.OptionError as error:
            os._exit(3 if "multiprocessing_context='spawn'" in str(error) else 1)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
