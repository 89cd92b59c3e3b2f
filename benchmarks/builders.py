"""One builder class on two bases: ours and the stock one."""

import glob
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import PIL.Image
import xxhash
from datasets import ClassLabel, Features, List, Value

import hf_lazydata as lazy

PARTS = 4
ROWS = {"small plain": 1_000_000, "inferred": 1_000_000, "nested": 200_000, "100 KB": 10_000, "image": 10_000}
LABEL = ClassLabel(names=["no", "yes"])
LONG = "A sentence that is repeated. " * 3500
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def plain(i):
    return {"id": i, "text": f"This is example number {i}, a short one.", "label": i % 2}


def nested(i):
    return {"words": [f"w{i}"] * 20, "tags": [0, 1] * 10, "answers": [{"text": "a", "start": i}] * 2}


ANSWERS = List({"text": Value("string"), "start": Value("int32")})
KINDS = {
    "small plain": (Features(id=Value("int64"), text=Value("string"), label=LABEL), plain),
    "inferred": (None, plain),
    "nested": (Features(words=List(Value("string")), tags=List(LABEL), answers=ANSWERS), nested),
    "100 KB": (Features(text=Value("string")), lambda i: {"text": f"{i} {LONG}"}),
    "image": (Features(image=datasets.Image()), lambda i: {"image": PIL.Image.fromarray(PIXELS + i % 256)}),
}


class Rows:
    kind = None

    def _info(self):
        return datasets.DatasetInfo(features=KINDS[self.kind][0])

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"parts": list(range(PARTS))})]

    def _generate_examples(self, parts):
        make, size = KINDS[self.kind][1], ROWS[self.kind] // PARTS
        for part in parts:
            for i in range(part * size, (part + 1) * size):
                yield i, make(i)


class Ours(Rows, lazy.ShardedBuilder):
    DIVIDE = "parts"


class Stock(Rows, datasets.GeneratorBasedBuilder):
    pass


def _contender(cls, case):
    Rows.kind = case["kind"]

    def run():
        builder = cls()
        builder.download_and_prepare(num_proc=case.get("num_proc"))
        return builder.as_dataset("train")

    def digest(dataset):
        total = xxhash.xxh3_64(repr(dataset.features).encode())
        for table in dataset.with_format("arrow").iter(1000):
            total.update(repr(table.to_pydict()).encode())
        return total.hexdigest()

    return run, digest


def ours(case, scratch):
    return _contender(Ours, case)


def stock(case, scratch):
    return _contender(Stock, case)


class Listed:
    """Its one list holds records, or the names of small images."""

    def _info(self):
        return datasets.DatasetInfo(features=KINDS["image" if self.config.description else "small plain"][0])

    def _split_generators(self, dl_manager):
        folder = self.config.description
        items = sorted(glob.glob(f"{folder}/*")) if folder else list(map(plain, range(100_000)))
        return [datasets.SplitGenerator("train", gen_kwargs={"items": items})]

    def _generate_examples(self, items):
        for key, item in enumerate(items):
            yield key, {"image": {"bytes": Path(item).read_bytes(), "path": None}} if isinstance(item, str) else item


def listed(case, scratch):
    base = datasets.GeneratorBasedBuilder if case.get("stock") else lazy.ShardedBuilder
    cls = type("Items", (Listed, base), {"DIVIDE": case.get("divide")})
    return _contender(partial(cls, description=case.get("images")), {"kind": None})


def write_images(folder):
    for index in range(6000):
        PIL.Image.fromarray(PIXELS + index % 256).save(folder / f"{index:04d}.png")
