"""Seeded records with a score and an id, in each format that has columns."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import oracle
from tests.support.texts import sentence


def records(count, seed=0, words=30):
    rng = random.Random(seed)
    return [
        {
            "id": number,
            "text": f"{seed}.{number} {sentence(rng, rng.randint(1, words))}".replace("\r", ""),
            "title": rng.choice(["Été", "News"]),
            "score": rng.randrange(10) / 2,
        }
        for number in range(count)
    ]


def saved(rows, format, group=100):
    if format == "jsonl.gz":
        return gzip.compress(saved(rows, "jsonl"), 1, mtime=0)
    if format == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if format == "json":
        return json.dumps(rows, indent=1).encode()
    if format == "csv":
        writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue().encode()
    pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO(), row_group_size=group)
    return sink.getvalue()


def stored(tokenizer, texts):
    """What a store holds for them."""
    head = oracle.wrapping(tokenizer)[0]
    encoded = tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
    return [[*head, *ids, tokenizer.eos_token_id] for ids in encoded]


def held(documents):
    return [document.tolist() for document in documents]


def texts_of(rows):
    return [row["text"] for row in rows]
