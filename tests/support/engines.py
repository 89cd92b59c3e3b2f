"""Comparing an engine with the tokenizer itself."""

import pyarrow as pa

from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import snapshot
from hf_lazydata.kernels.native import kernels


def engine_of(tokenizer, name="words"):
    """The engine of that name, if it can run the tokenizer."""
    kernels("words")
    engine = Engine(snapshot(tokenizer).detached())
    engine._refusals.setdefault("words" if name == "gigatoken" else "gigatoken", "it is not the one under test")
    engine.expect(10**7 if name == "words" else 10**10)
    return engine


def _engines(tokenizer):
    words, other = (engine_of(tokenizer, name) for name in ("words", "gigatoken"))
    return [other, words] if other.name == "gigatoken" else [words]


def check(tokenizer, texts):
    """Compares each fast engine's ids with the tokenizer's. Gives the word engine, and the texts it handed back."""
    expected = tokenizer(texts, add_special_tokens=False, verbose=False, return_attention_mask=False)["input_ids"]
    for engine in (engines := _engines(tokenizer)) + engines[-1:]:  # the second time, every word is in the cache
        ids, redone = engine.encode(pa.array(texts, pa.large_string()))
        assert [(engine.name, text) for row, text in enumerate(texts) if ids[row].tolist() != expected[row]][:5] == []
    return engine, redone


def sweep(tokenizer, template):
    """Each code point of the planes in use is a text of its own, so that a doubted one hides no neighbour."""
    points = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200), *range(0x33500, 0x110000, 997)]
    texts = [template.format(chr(point)) for point in points]
    expected = tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    for engine in _engines(tokenizer):
        ids, redone = engine.encode(pa.array(texts, pa.large_string()))
        assert [hex(points[row]) for row, each in enumerate(expected) if ids[row].tolist() != each.ids][:20] == []
        assert engine.name != "reference" and redone < 8500
