"""Builds in real processes that start quickly, because a fork server has done their imports."""

import json
import multiprocessing
import os
import signal
from pathlib import Path

from transformers import AutoTokenizer

import hf_lazydata as lazy
from hf_lazydata.tokenizing.text import Tokenize

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([__name__, "transformers.tokenization_utils_tokenizers"])


def _main(folder, name, prepare, options):
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_start_method("fork", force=True)
    os.dup2(os.open(folder / f"{name}.err", os.O_WRONLY | os.O_CREAT), 2)
    log, task = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), Tokenize.__call__
    result = (folder / f"{name}.json").open("w")

    def logged(self, piece, *arguments):
        os.write(log, f"{name} {piece.key}\n".encode())
        return task(self, piece, *arguments)

    def build():
        store = lazy.tokenize(folder / "corpus.jsonl", tokenizer, cache_dir=folder / "cache", **options)
        return {"rows": lazy.blocks(store, 64)["input_ids"][:], "jobs": store.report.jobs, "ran": store.report.jobs_run}

    Tokenize.__call__ = logged
    tokenizer = AutoTokenizer.from_pretrained(folder / "tokenizer")
    try:
        if prepare:
            prepare(build)
        outcome = build()
    except lazy.LazyDataError as error:
        outcome = {"error": str(error)}
    with result:
        json.dump(outcome, result)


class Build:
    """Tokenizes `folder/corpus.jsonl` with `folder/tokenizer` into `folder/cache`. `prepare(build)` runs first."""

    def __init__(self, folder, name="build", prepare=None, **options):
        self.folder, self.name = Path(folder), name
        self.process = CONTEXT.Process(target=_main, args=(self.folder, name, prepare, options))
        self.process.start()

    def wait(self):
        self.process.join(60)
        hung = self.process.is_alive()
        self.process.kill()
        assert not hung

    def result(self):
        self.wait()
        assert self.process.exitcode == 0, (self.folder / f"{self.name}.err").read_text()[-3000:]
        return json.loads((self.folder / f"{self.name}.json").read_text())
