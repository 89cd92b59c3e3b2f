"""Blocks of a file's bytes."""

import gzip
import random

import pytest

from hf_lazydata.sources import streams


@pytest.mark.parametrize("seed", range(20))
def test_blocks_give_every_byte_once_and_end_with_a_near_line(tmp_path, small_blocks, seed):
    rng = random.Random(seed)
    small_blocks(size := rng.choice([1, 9, 64, 500]))
    data = bytes(rng.choices(b"\n\r" + b"a" * rng.choice([3, 40, 4000]), k=3000))
    (path := tmp_path / "a").write_bytes(data)
    start, stop = sorted(rng.sample(range(3100), 2))
    reported = []
    blocks = list(streams.plain_blocks(str(path), start, stop, reported.append))
    assert b"".join(blocks) == data[start:stop] and reported == list(map(len, blocks))
    for block in blocks[:-2]:
        assert block.endswith(b"\n") or (len(block) == size and b"\n" not in block[size - size // 8 :])

    path.write_bytes(b"".join(gzip.compress(data[at : at + 170]) for at in range(0, len(data), 170)))
    assert b"".join(streams.decompressed_blocks(str(path), "gz", reported.append)) == data
