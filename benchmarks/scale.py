"""Exports, inspecting, remote input, many shards, and Ray."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets

import hf_lazydata as lazy
from benchmarks.lm import BLOCK, ours, rows_digest, tokenizer_of
from benchmarks.measure import measure
from benchmarks.table import race
from hf_lazydata.sources.planning import Files
from tests.support.cluster import ray_environment

RAY_COPIES = 14


def repeat(source, target, times):
    with target.open("wb") as file:
        for _ in range(times):
            with source.open("rb") as part:
                shutil.copyfileobj(part, file, 1 << 24)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def exporting(case, scratch):
    rows, way, out = ours(case, scratch)[0](), case["way"], f"{scratch}/out"
    os.sync()
    stock = {
        "save_to_disk": partial(rows.save_to_disk, out),
        "save_to_disk, then sync": lambda: (rows.save_to_disk(out), os.sync()),
        "to_parquet": partial(rows.to_parquet, f"{out}/a.parquet"),
    }

    def digest(_):
        if way in ("megatron", "glm"):
            return rows_digest(lazy.lines(lazy.open_store(out, dtype="int32" if way == "glm" else None), BLOCK))
        return rows_digest(
            datasets.load_from_disk(out) if "save_to_disk" in way else datasets.load_dataset(out)["train"]
        )

    os.mkdir(out) if way == "to_parquet" else None
    return stock.get(way) or partial(lazy.export, rows, out, format=way), digest


def exports(corpus):
    path = corpus / "wide/code-large.jsonl"
    for ways in (["arrow", "save_to_disk", "save_to_disk, then sync", "megatron", "glm"], ["parquet", "to_parquet"]):
        contenders = {way: ("scale:exporting", {"way": way}) for way in ways}
        race("Exporting GPT-2 blocks", contenders, path.stat().st_size / 1e6, "MB of text/s", path=str(path))


def looking(case, scratch):
    """The note has the seconds for the summary, the first row traced, and another."""
    store = lazy.tokenize(case["path"], tokenizer_of(case), sample_by=case["sample_by"])
    datasets_ = {name: lazy.blocks(store, BLOCK, **options) for name, options in case["rows"].items()}

    def run():
        case["note"] = {"tokens": store.num_tokens, "documents": len(store)}
        for name, rows in datasets_.items():
            seen, seconds = timed(lambda rows=rows: (seen := lazy.inspect(rows), repr(seen))[0])
            traces = [timed(partial(seen.row, row))[1] for row in (len(rows) * 3 // 4, len(rows) // 3)]
            case["note"][name] = [seconds, *traces]

    return run, lambda _: None


def inspecting(corpus):
    print("\n| Input | Tokens | Documents | Rows | Summary, s | A row, s | Another, s |\n|---|--:|--:|---|--:|--:|--:|")
    written = {"best fit": {"packing": "best_fit"}, "validation split": {"validation_fraction": 0.01}}
    cases = [("code-large.jsonl", None, written), ("lines-large.txt", "line", {}), ("lines-large.txt", "document", {})]
    for name, sample_by, more in cases:
        with tempfile.TemporaryDirectory() as folder:
            repeat(corpus / "wide" / name, path := Path(folder, name), 3)
            note = measure("scale:looking", path=str(path), sample_by=sample_by, rows={"blocks": {}, **more}).note
        sizes = f"{note.pop('tokens'):,} | {note.pop('documents'):,}"
        for rows, seconds in note.items():
            print(f"| {name} | {sizes} | {rows} | " + " | ".join(f"{each:.2f}" for each in seconds) + " |", flush=True)


class _Ranges(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        time.sleep(0.03)  # about what object storage takes to answer
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        self.send_response(206)
        headers = {"Content-Range": f"bytes {start}-{last}/{os.path.getsize(sys.argv[1])}", "ETag": '"1"'}
        for name, value in {**headers, "Content-Length": last + 1 - start}.items():
            self.send_header(name, value)
        self.end_headers()
        with open(sys.argv[1], "rb") as file:
            self.connection.sendfile(file, start, last + 1 - start)


def web(corpus):
    path = corpus / "wide/code-large.jsonl"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", "benchmarks.scale", path], text=True, **pipes) as server:
        try:
            url = f"http://127.0.0.1:{server.stdout.readline().strip()}/a.jsonl"
            contenders = {"A local file": "lm:ours", "The same by HTTP ranges": ("lm:ours", {"path": url})}
            race("GPT-2 blocks", contenders, path.stat().st_size / 1e6, path=str(path))
        finally:
            server.kill()


def many_shards(case, scratch):
    """The note has the shards, and the seconds to plan, to build, to load again, and to open by path."""
    load, _ = ours({**case, "options": {"piece_size": case["piece_size"], "sample_by": "line"}}, scratch)
    plan, planning = Files.pieces, []
    Files.pieces = lambda *arguments: planning.append(timed(partial(plan, *arguments))) or planning[-1][0]

    def run():
        rows, building = timed(load)
        path, shards = Path(rows.cache_files[0]["filename"]).parent, len(lazy.inspect(rows).shard_bytes)
        del rows
        os.sync()
        again = timed(load)[1]
        case["note"] = [shards, planning[0][1], building, again, timed(lambda: len(lazy.open_store(path)))[1]]
        case["note"].append((path / "manifest.json").stat().st_size / 1e6)

    return run, lambda _: rows_digest(load())


def shards(corpus):
    print(
        "\n| Shards | Planning, s | Building, s | Loading again, s | Opening by path, s | Manifest, MB |\n"
        + "|--:" * 6
        + "|"
    )
    path, digests = corpus / "lines.txt", set()
    for count in (400, 4000, 40_000):
        run = measure("scale:many_shards", path=str(path), piece_size=path.stat().st_size // count + 1)
        digests.add(run.digest)
        print(f"| {run.note[0]:,} | " + " | ".join(f"{each:.2f}" for each in run.note[1:]) + " |", flush=True)
    assert len(digests) == 1


def on_ray(case, scratch):
    """The time includes starting the cluster."""
    os.environ.update(ray_environment(f"{scratch}/home"), RAY_ADDRESS="local")
    return ours({**case, "options": {"executor": "ray"}}, scratch)


def ray(corpus):
    with tempfile.TemporaryDirectory() as folder:
        repeat(corpus / "large.jsonl", path := Path(folder, "corpus.jsonl"), RAY_COPIES)
        race("GPT-2 blocks", {"Local": "lm:ours", "Ray": "scale:on_ray"}, path.stat().st_size / 1e6, path=str(path))


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), _Ranges) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
