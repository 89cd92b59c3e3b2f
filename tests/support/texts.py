"""Seeded text that is hard on tokenizers, and files of it."""

import json
import random
from pathlib import Path

DATA = Path(__file__).parent.parent / "data"
ROOT = DATA.parent.parent

VOCABULARY = """
    the keeper counted gulls before breakfast and nobody believed her so she wrote it in the log
    Tuesday LAMP oil didn't it's we'll I'M naïve café Straße 3.50 1234567 42 0 x_y foo afoo foo_bar aaaa aaa
    灯台 の光は 十五秒。 船，乗り привет мир مرحبا नमस्ते ไทย 한국어 🌊 👩‍👩‍👧 e\u0301 \u212a ﬁ
"""
WORDS = VOCABULARY.split()
GAPS = [" "] * 12 + [", ", ". ", "\n", "\n\n", "  ", "   ", "\t", " \n ", "!", "'", "-", "\u00a0", "\u2028", "。", ""]


def sentence(rng, words, extra=()):
    choices = [*WORDS, *extra]
    return "".join(rng.choice(choices) + rng.choice(GAPS) for _ in range(words))


def documents(seed, count, words=30, extra=()):
    rng = random.Random(seed)
    return [sentence(rng, rng.randint(1, words), extra) for _ in range(count)]


def jsonl(texts, column="text"):
    return "".join(json.dumps({column: text}, ensure_ascii=False) + "\n" for text in texts).encode()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return str(path)


def write_jsonl(path, texts):
    return write(path, jsonl(texts))
