"""Each family of tokenizers on each text and size, against the fastest peer for that cell."""

import importlib.resources
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import datasets
from transformers import AutoTokenizer, LlamaTokenizer

from benchmarks.chart import bar_chart
from benchmarks.lm import BERT, GPT2, import_ours
from benchmarks.measure import measure
from benchmarks.peers import BLOCK, stream_digest
from benchmarks.table import REPEATS, SLOW_SECONDS, median

CHART = Path(__file__).parent.parent / "docs/speed.svg"
NEW_TOKENIZERS = str(Path(__file__).parent.parent / ".venv/peer/bin/python")
FAMILIES = {
    "SmolLM3": ("HuggingFaceTB/SmolLM3-3B", ["gigatoken", "fastokens"]),
    "GPT-2": (GPT2, ["gigatoken", "fastokens"]),
    "Mistral": ("mistral", ["gigatoken"]),
    "T5": ("google-t5/t5-small", []),
    "XLM-R": ("FacebookAI/xlm-roberta-base", []),
    "BERT": (BERT, ["nanotoken"]),
}
TEXTS = {
    "code, 1 MB": "code-small",
    "code, 10 MB": "code-medium",
    "code, 100 MB": "code-100",
    "code, 1 GB": "code-large",
    "books, 44 MB": "books",
}


def mistral(folder):
    """Its repository is gated, but its makers ship the tokenizer in mistral-common."""
    if not folder.exists():
        with tempfile.TemporaryDirectory() as work:
            shutil.copy(
                importlib.resources.files("mistral_common") / "data/tokenizer.model.v1", f"{work}/tokenizer.model"
            )
            LlamaTokenizer.from_pretrained(work, add_bos_token=True).save_pretrained(folder)
    return str(folder)


def _loaded(name):
    """BERT's SEP ends each document here, so that all families make the same kind of row."""
    options = (
        {
            "eos_token": "[SEP]",
        }
        if name == BERT
        else {}
    )
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    tokenizer.sep_token = None
    return tokenizer


def ours(case, scratch):
    import_ours()
    options = {"tokenizer": _loaded(case["tokenizer"]), "special_tokens": "document", "drop_last": False}
    run = partial(
        datasets.load_dataset, "lm_blocks", data_files=case["path"], block_size=BLOCK, split="train", **options
    )
    return run, lambda dataset: stream_digest((each["input_ids"] for each in dataset.data.to_reader()), 1)


def for_peers(name, folder):
    tokenizer = _loaded(name)
    ids = tokenizer("a")["input_ids"]
    head = ids[: ids.index(tokenizer("a", add_special_tokens=False)["input_ids"][0])]
    tokenizer.backend_tokenizer.save(config := f"{folder}/tokenizer.json")
    dtype = "uint16" if len(tokenizer) <= 2**16 else "int32"
    return {"config": config, "dtype": dtype, "frame": [*head, tokenizer.eos_token_id]}


def _settings(engines):
    for engine in [*engines, "tokenizers"]:
        python = {"python": NEW_TOKENIZERS} if engine == "tokenizers" else {}
        for num_proc, parallel in ((None, True), (2, False)):
            yield {"engine": engine, "num_proc": num_proc, "parallel": parallel, **python}


def cell(case, settings):
    """The peers that lose by more than half on 100 MB are left out of the 1 GB."""
    first = sorted(
        ((measure("peers:mapped", **case, **each), each) for each in settings), key=lambda each: each[0].seconds
    )
    (peer, best), runs = first[0], [measure("engines:ours", **case)]
    peers = [peer]
    for _ in range(REPEATS - 1):
        runs.append(measure("engines:ours", **case))
        peers += [measure("peers:mapped", **case, **best)] if peer.seconds < SLOW_SECONDS else []
    close = [each for run, each in first if run.seconds < 1.5 * peer.seconds]
    return runs, peers, best, close


def engines(corpus):
    print("\n| Tokenizer | Text | Ours, s | Memory, MB | Fastest peer | Its time, s | Ratio | Same ids |")
    print("|---|---|--:|--:|---|--:|--:|---|")
    ratios = {}
    for family in os.environ.get("FAMILIES", " ".join(FAMILIES)).split():
        name, others = FAMILIES[family]
        name = mistral(corpus / "wide/mistral") if name == "mistral" else name
        with tempfile.TemporaryDirectory() as folder:
            case, close = {"tokenizer": name, **for_peers(name, folder)}, []
            measure("engines:ours", **case, path=str(corpus / "wide/code-medium.jsonl"))  # the first run is timed apart
            for text, file in TEXTS.items():
                settings = close if "GB" in text else _settings(others)
                runs, peers, best, close = cell(case | {"path": str(corpus / f"wide/{file}.jsonl")}, settings)
                ratios.setdefault(family, {})[text] = ratio = median(peers) / median(runs)
                label = best["engine"] + " 1.0" * ("python" in best) + ", 2 processes" * bool(best["num_proc"])
                same = "yes" if runs[0].digest == peers[0].digest else "no"
                cells = (
                    f"{median(runs):.2f} | {max(run.memory for run in runs) / 1e6:.0f} | {label} | {median(peers):.2f}"
                )
                print(f"| {family} | {text} | {cells} | {ratio:.2f}x | {same} |", flush=True)
    if len(ratios) == len(FAMILIES):
        CHART.write_text(bar_chart("Speed against the fastest hand-tuned peer", ratios))


def first_run(corpus):
    print("\n| First run on a machine, 10 MB | Seconds |\n|---|--:|")
    for family in ("GPT-2", "T5"):
        with tempfile.TemporaryDirectory() as folder:
            case = {"tokenizer": FAMILIES[family][0], "environment": {"HF_ASSETS_CACHE": folder}}
            run = measure("engines:ours", path=str(corpus / "wide/code-medium.jsonl"), **case)
            print(f"| {family} | {run.seconds:.1f} |")
