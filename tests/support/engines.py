"""Comparing an engine with the tokenizer itself."""

import pyarrow as pa

from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import snapshot


def check(tokenizer, texts):
    """Compares the engine's ids with the tokenizer's; returns the engine, and how many texts it handed back."""
    engine = Engine(snapshot(tokenizer))
    ids, redone = engine.encode(pa.array(texts, pa.large_string()))
    expected = tokenizer(texts, add_special_tokens=False, verbose=False, return_attention_mask=False)["input_ids"]
    wrong = [text for row, text in enumerate(texts) if ids[row].tolist() != expected[row]]
    assert wrong[:5] == []
    return engine, redone


def sweep(tokenizer, template):
    """Each code point of the planes in use is a text of its own, so that a guarded one hides no neighbour."""
    points = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200), *range(0x33500, 0x110000, 997)]
    texts = [template.format(chr(point)) for point in points]
    ids, redone = Engine(snapshot(tokenizer)).encode(pa.array(texts, pa.large_string()))
    expected = tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    assert [hex(points[row]) for row, each in enumerate(expected) if ids[row].tolist() != each.ids] == []
    isolates_numbers = "Digits" in repr(tokenizer.backend_tokenizer.pre_tokenizer)
    assert redone < 6500 + 2000 * isolates_numbers
