"""Run one contender in a fresh process, and time it.

A contender is a function `(case, scratch_folder)` that imports and loads what it needs and returns `(run, digest)`.
Only `run()` is timed. `digest(result)` hashes the contents of its result, so that contenders can be compared.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass
class Measurement:
    seconds: float
    process_seconds: float  # from the start of the interpreter to the result
    again_seconds: float  # the same call once more, on its own cache
    memory: int  # the peak above that at the start of the call, without file mappings
    disk: int
    digest: object
    note: object  # what the contender left in `case["note"]`


def private_memory(processes):
    total = 0
    for process in processes:
        try:
            memory = process.memory_info()
            total += memory.rss - memory.shared
        except psutil.Error:
            pass
    return total


def disk_use(folder):
    sizes = {}
    for path in (os.path.join(root, name) for root, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):  # a job's marker goes once the job is flushed
            status = os.lstat(path)
            sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _inside(contender, case, scratch, started):
    module, name = contender.split(":")
    run, digest = getattr(importlib.import_module(f"benchmarks.{module}"), name)(case, scratch)
    me = psutil.Process()
    base = peak = private_memory([me])
    done = threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, private_memory([me]))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    result = run()
    seconds, process_seconds = time.perf_counter() - start, time.time() - started
    done.set()
    disk = disk_use(scratch)
    start = time.perf_counter()
    if case.get("again"):
        run()
    again_seconds = time.perf_counter() - start
    return Measurement(seconds, process_seconds, again_seconds, peak - base, disk, digest(result), case.get("note"))


def measure(contender, **case):
    """`contender` is "module:function". The input is in the page cache; every other cache is cold."""
    if os.path.isfile(case.get("path", "")):
        with open(case["path"], "rb") as file:
            while file.read(1 << 24):
                pass
    os.sync()
    with tempfile.TemporaryDirectory() as scratch, tempfile.NamedTemporaryFile("r") as answer:
        environment = {**os.environ, "HF_DATASETS_CACHE": scratch, "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
        environment |= case.get("environment", {})
        arguments = json.dumps([contender, case, scratch, time.time()])
        command = [case.get("python", sys.executable), "-m", "benchmarks.measure", arguments, answer.name]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{contender} failed:\n{done.stderr[-3000:]}")
        return Measurement(**json.load(answer))


if __name__ == "__main__":
    with open(sys.argv[2], "w") as output:
        json.dump(vars(_inside(*json.loads(sys.argv[1]))), output)
