"""Print the figures of docs/benchmarks.md. Run nothing else meanwhile.

python -m benchmarks.run CORPUS_FOLDER [SECTION ...]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import engines, scale, selection, wide
from benchmarks.builders import ROWS, write_images
from benchmarks.formats import decompression_seconds, write_formats
from benchmarks.lm import BERT
from benchmarks.loading import BATCHES, READS
from benchmarks.measure import measure
from benchmarks.packing import AGENT_CHATS, CHATS, DOCUMENTS, write_agent_chats, write_chats
from benchmarks.parallel import PAIRS, write_pairs
from benchmarks.table import REPEATS, median, race

OURS = {"hf_lazydata, load_dataset": "lm:ours"}
FAST_PEERS = {
    ".map on Arrow batches + gigatoken": "lm:map_gigatoken",
    "the same, num_proc=2": ("lm:map_gigatoken", {"num_proc": 2}),
    "litdata + fastokens": "lm:litdata_fastokens",
}
FLOORS = {
    "No peer: a bare loop on gigatoken": "lm:floor",
    "No peer: gigatoken alone, its ids thrown away": ("lm:floor", {"engine_only": True}),
}
RECIPE = {".map recipe, num_proc=2": "lm:map_recipe"}


def race_on(title, contenders, path, **case):
    size = os.path.getsize(path) / 1e6
    return race(f"{title}, {size:,.0f} MB", contenders, size, path=str(path), **case)


def main_job(corpus):
    again = {label: (contender, {"again": True}) for label, contender in OURS.items()}
    runs = next(iter(race_on("GPT-2 blocks", again | FAST_PEERS | FLOORS, corpus / "large.jsonl").values()))
    tokens = measure("lm:count_tokens", path=str(corpus / "large.jsonl")).digest
    reopening = median(runs, "again_seconds")
    print(f"\n{runs[0].disk / tokens:.4f} bytes a token on disk. Opening again takes {reopening:.3f} s, ", end="")
    print(f"1/{median(runs) / reopening:.0f} of the build.")


def recipes(corpus):
    race_on("GPT-2 blocks", OURS | RECIPE | {"datatrove": "lm:datatrove"}, corpus / "medium.jsonl")
    race_on("BERT blocks", OURS | RECIPE, corpus / "medium.jsonl", tokenizer=BERT)
    race_on("GPT-2 lines", OURS | RECIPE, corpus / "lines.txt", lines=True)
    race_on("BERT lines", OURS | RECIPE, corpus / "lines.txt", lines=True, tokenizer=BERT)


def memory(corpus):
    with tempfile.TemporaryDirectory() as folder:
        tenfold, words, book = (Path(folder, name) for name in ("tenfold.jsonl", "words.txt", "book.txt"))
        scale.repeat(corpus / "large.jsonl", tenfold, 10)
        letters = np.random.default_rng(0).integers(97, 123, (40_000_000, 13), np.uint8)
        letters[:, 12] = ord(" ")
        letters.tofile(words)
        book.write_bytes((corpus / "lines.txt").read_bytes() * 8)
        print("\n| Input | MB | MB/s | Memory, MB |\n|---|--:|--:|--:|")
        inputs = {"The corpus ten times over": tenfold, "Random 12-letter words": words, "One document": book}
        for label, path in inputs.items():
            run, size = measure("lm:ours", path=str(path)), path.stat().st_size / 1e6
            print(f"| {label} | {size:,.0f} | {size / run.seconds:.0f} | {run.memory / 1e6:.0f} |", flush=True)


def builders(corpus):
    contenders = {"ShardedBuilder": "builders:ours", "GeneratorBasedBuilder": "builders:stock"}
    for kind, rows in ROWS.items():
        race(f"{rows:,} {kind} rows", contenders, rows / 1000, "1000 rows/s", kind=kind)
    race("The small plain rows, num_proc=2", contenders, 1000, "1000 rows/s", kind="small plain", num_proc=2)
    ways = {"ShardedBuilder": {}, "with DIVIDE": {"divide": "items"}, "GeneratorBasedBuilder": {"stock": True}}
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder))
        for title, case in (("100,000 listed records", {}), ("6,000 small images", {"images": folder})):
            runs = race(
                title, {way: ("builders:listed", each) for way, each in ways.items()}, 1, "", again=True, **case
            )
            print("\nAgain: " + "; ".join(f"{way} {median(each, 'again_seconds'):.3f} s" for way, each in runs.items()))


def formats(corpus):
    print(
        "\n| Format | Text, MB/s | Decompressor alone | Share of the slower of JSON Lines and that |\n|---|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        text_bytes, paths = write_formats(corpus / "large.jsonl", Path(folder))
        first = None
        for name, path in paths.items():
            runs = [measure("lm:ours", path=str(path)) for _ in range(REPEATS)]
            first = first or runs
            assert runs[0].digest == first[0].digest, name
            alone = decompression_seconds(path)
            share = max(median(first), alone) / median(runs)
            alone = f"{text_bytes / 1e6 / alone:.0f}" if alone else ""
            print(f"| {name} | {text_bytes / 1e6 / median(runs):.0f} | {alone} | {share:.0%} |", flush=True)


def loading(corpus):
    path = str(corpus / "large.jsonl")
    loaders = {"lazy.Loader": "loading:ours", "lazy.Loader, threads=0": ("loading:ours", {"threads": 0})}
    loaders["a bare NumPy gather of input_ids"] = "loading:bare"
    loaders["the same with labels"] = ("loading:bare", {"columns": ["input_ids", "labels"]})
    for workers in (0, 2):
        for way in ("torch", "arrow"):
            loaders[f"DataLoader, {way} format, {workers} workers"] = (
                "loading:stock",
                {"workers": workers, "way": way},
            )
    race("Shuffled 32 x 1024 batches of tensors", loaders, BATCHES * 32 * 1024 / 1e6, "M tokens/s", path=path)
    readers = {
        "store[i]": "loading:store_reads",
        "Dataset[i], Arrow format": ("loading:dataset_reads", {"way": "arrow"}),
    }
    readers["Dataset[i], NumPy format"] = ("loading:dataset_reads", {"way": "numpy"})
    race("Random reads of one document", readers, READS / 1000, "1000 reads/s", path=path)
    print("\n| Opening 100 million documents | Seconds | Memory, MB |\n|---|--:|--:|")
    for kind in ("GLM", "Megatron"):
        run = measure("loading:opening", kind=kind)
        print(f"| {kind} | {run.seconds:.1f} | {run.memory / 1e6:.0f} |")


def parallel(corpus):
    with tempfile.TemporaryDirectory() as folder:
        for kind, files in write_pairs(corpus / "lines.txt", Path(folder)).items():
            contenders = {"prepare_parallel": "parallel:ours", "sockeye.prepare_data, 2 processes": "parallel:sockeye"}
            race(f"Preparing {PAIRS:,} pairs of {kind}", contenders, PAIRS / 1000, "1000 pairs/s", **files)
            if kind == "subwords":
                contenders = {"ParallelCorpus.loader": "parallel:our_epoch", "Sockeye": "parallel:sockeye_epoch"}
                race(
                    "Opening them, and one epoch of 4096-word batches",
                    contenders,
                    PAIRS / 1000,
                    "1000 pairs/s",
                    **files,
                )
                tenfold = {side: Path(path).with_suffix(".ten") for side, path in files.items()}
                for side, path in tenfold.items():
                    path.write_bytes(Path(files[side]).read_bytes() * 10)
                run = measure("parallel:ours", **{side: str(path) for side, path in tenfold.items()})
                print(f"\nTen times as many take {run.seconds:.1f} s and {run.memory / 1e6:.0f} MB.")


def packing(corpus):
    contenders = {"lazy.blocks": "packing:ours", "trl.pack_dataset, bfd_split": "packing:trl"}
    runs = race(f"Best fit of {DOCUMENTS:,} documents", contenders, DOCUMENTS / 1000, "1000 documents/s")
    print("\nFill: " + "; ".join(f"{label} {each[0].note:.3%}" for label, each in runs.items()) + ".")
    for count in (3_000_000, 30_000_000):
        run = measure("packing:ours", documents=count, median=30)
        print(f"{count:,} short documents take {run.seconds:.1f} s and {run.memory / 1e6:.0f} MB.", flush=True)


def chats(corpus):
    with tempfile.TemporaryDirectory() as folder:
        contenders = {"lm_chat": "packing:our_chats", ".map(apply_chat_template), num_proc=2": "packing:map_chats"}
        path = write_chats(corpus / "lines.txt", Path(folder))
        race(f"{CHATS:,} chats, SmolLM2", contenders, CHATS / 1000, "1000 chats/s", path=str(path))
        contenders = {"lm_chat": "packing:our_chats", "a loop over apply_chat_template": "packing:loop_over_chats"}
        for count, turns in ((AGENT_CHATS, 40), (AGENT_CHATS // 10, 400)):
            case = {
                "path": str(write_agent_chats(corpus / "lines.txt", Path(folder), count, turns)),
                "template": "qwen2_5.jinja",
            }
            race(f"{count:,} chats of {turns} turns with tools", contenders, count, "chats/s", **case)


SECTIONS = {
    "engines": engines.engines,
    "first": engines.first_run,
    "main": main_job,
    "budgets": selection.budgets,
    "choosing": selection.at_scale,
    "features": wide.features,
    "recipes": recipes,
    "memory": memory,
    "formats": formats,
    "builders": builders,
    "loading": loading,
    "parallel": parallel,
    "packing": packing,
    "chats": chats,
    "exports": scale.exports,
    "inspecting": scale.inspecting,
    "web": scale.web,
    "shards": scale.shards,
    "ray": scale.ray,
}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]).absolute())
