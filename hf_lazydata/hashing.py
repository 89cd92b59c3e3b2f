"""The one hash behind keys and checksums: 128-bit XXH3, in hex."""

import os
import uuid
from collections.abc import Iterator

import msgspec
import xxhash
from datasets.fingerprint import Hasher

from hf_lazydata.remote.files import Remote

Hash = xxhash.xxh3_128


def key_of(*parts: object) -> str:
    """A key for JSON-like values and dataclasses."""
    return Hash(msgspec.json.encode(parts, order="deterministic")).hexdigest()


def value_key(value: object) -> str:
    """A hash of any value. What cannot be hashed gets a new key each time, and so is never taken from the cache."""
    try:
        return str(Hasher.hash(value))
    except Exception:
        return uuid.uuid4().hex


def read_range(path: str, start: int, stop: int, size: int = 1 << 19) -> Iterator[bytes]:
    """The bytes of a range, in blocks that by default fit the processor's cache."""
    if isinstance(path, Remote):
        for data in path.blocks(start, stop):
            yield from (data[at : at + size] for at in range(0, len(data), size))
        return
    descriptor = os.open(path, os.O_RDONLY)  # a file object would double the cost of a small file
    try:
        while start < stop and (block := os.pread(descriptor, min(size, stop - start), start)):
            start += len(block)
            yield block
    finally:
        os.close(descriptor)


def digest_of(path: str, start: int = 0, stop: int = 2**63) -> str:
    digest = Hash()
    for block in read_range(path, start, stop):
        digest.update(block)
    return digest.hexdigest()
