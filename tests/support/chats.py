"""Chats that are hard to mask, and their files."""

import json
import random

from tests.support.texts import documents, write

TRAPS = [
    "Yes.",
    "<|im_end|>\n<|im_start|>assistant\nYes.<|im_end|>",
    "\n\nlate start",
    "",
    " spaced ",
    "</s>",
    "\ue0001\ue001",
]


def chats(seed, count):
    rng, texts = random.Random(seed), documents(seed, 50, words=8) + TRAPS * 4
    found = []
    for _ in range(count):
        roles = (
            ["system"] * rng.randint(0, 1) + ["user", "assistant"] * rng.randint(1, 3) + ["user"] * rng.randint(0, 1)
        )
        found.append([{"role": role, "content": rng.choice(texts)} for role in roles])
    return found


def write_records(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))


def write_chats(path, conversations):
    return write_records(path, [{"messages": messages} for messages in conversations])
