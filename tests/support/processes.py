"""Python code in processes of its own."""

import json
import os
import subprocess
import sys
import textwrap
import threading
import time

from tests.support.texts import ROOT


def start(code, *arguments, cwd=None, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "HF_DATASETS_DISABLE_PROGRESS_BARS": "1", **environment}
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=cwd, env=environment, text=True, start_new_session=True, **pipes)


def result(process):
    """The JSON on the last line that it prints."""
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, errors[-3000:]
    return json.loads(output.splitlines()[-1])


def run(code, *arguments, **options):
    return result(start(code, *arguments, **options))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def wait_for_flushing():
    """After a build, a thread removes a marker from each job. Call this before reading or deleting a cache's files."""
    for thread in threading.enumerate():
        if thread.name == "hf_lazydata-flush":
            thread.join()
