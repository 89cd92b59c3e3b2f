"""Each feature through each interface, on the texts of benchmarks.texts. Every cell is one run."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.interfaces import FEATURES, STREAMED
from benchmarks.measure import measure
from benchmarks.packing import CHATS, write_chats

TEXTS = {"short lines": "lines-{}.txt", "code": "code-{}.jsonl"}
# The peer of each feature, and whether it makes the same rows. Those of blocks keep the last partial one.
RECIPES = {
    "blocks": ("lm:map_recipe", {}, False),
    "lines": ("lm:map_recipe", {"lines": True}, True),
    "best fit": ("lm:map_recipe", {"best_fit": True}, False),
    "chats": ("packing:map_chats", {}, True),
    "parallel text": ("interfaces:stock_pairs", {}, True),
}


def megabytes(path):
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def fastest(contender, **case):
    """A peer gets the better of one process and two. The contents are those of one: pickling alters a Unigram."""
    runs = [measure(contender, num_proc=count, **case) for count in (None, 2)]
    return replace(min(runs, key=lambda run: run.seconds), digest=runs[0].digest)


def ratio(peer, ours, comparable=True):
    return f"{peer.seconds / ours.seconds:.1f}x" + " **differs**" * (comparable and peer.digest != ours.digest)


def _input(corpus, feature, size, folder):
    lines = corpus / "wide/lines-medium.txt"
    if feature == "chats":
        return write_chats(lines, folder, CHATS // 100 if size == "small" else CHATS)
    if feature == "parallel text" and size == "large":
        with (corpus / "wide/lines-large.txt").open("rb") as file:
            (path := folder / "pairs.txt").write_bytes(b"".join(file.readlines(100_000_000)))
        return path
    return corpus / "wide" / TEXTS["short lines" if feature in ("lines", "parallel text") else "code"].format(size)


def features(corpus):
    print(
        "\n| Feature | MB | `load_dataset`, s | Recipe | Functions, s | Streaming, s | Recipe | Command, s | Recipe |",
        end="",
    )
    print(" Memory, MB |\n|---|" + "--:|" * 9)
    for feature in FEATURES:
        for size in ("small", "large"):
            with tempfile.TemporaryDirectory() as folder:
                path = _input(corpus, feature, size, Path(folder))
                ways = ["load_dataset", "functions", *["streaming"] * (feature in STREAMED), "command"]
                runs = {way: measure(f"interfaces:by_{way}", path=str(path), feature=feature) for way in ways}
                assert len({run.digest for run in runs.values()}) == 1, feature
                cells, peers = {way: f"{run.seconds:.2f}" for way, run in runs.items()}, {}
                if feature in RECIPES and size == "small":
                    contender, case, same = RECIPES[feature]
                    peer = fastest(contender, path=str(path), **case)
                    peers["load_dataset"] = ratio(peer, runs["load_dataset"], same)
                    peers["command"] = f"{peer.process_seconds / runs['command'].seconds:.1f}x"
                    if feature in STREAMED:
                        streamed = measure(contender, path=str(path), streaming=True, **case)
                        peers["streaming"] = ratio(streamed, runs["streaming"], False)
                columns = [(cells, "load_dataset"), (peers, "load_dataset"), (cells, "functions"), (cells, "streaming")]
                columns += [(peers, "streaming"), (cells, "command"), (peers, "command")]
                memory = f"{max(run.memory for run in runs.values()) / 1e6:.0f}"
                row(feature, f"{megabytes(path):,.0f}", *(found.get(way, "") for found, way in columns), memory)
