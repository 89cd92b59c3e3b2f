"""Text stays UTF-8 bytes from the file to the engine: Python strings would cost more than tokenizing does."""

import numpy as np
import pyarrow as pa

Bytes = bytes | bytearray | memoryview


def character_start(data: Bytes, at: int) -> int:
    """`at`, or the start of the character that it lies within."""
    for _ in range(3):
        if 0 < at < len(data) and data[at] & 0xC0 == 0x80:
            at -= 1
    return at


def count_lines(data: Bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def one_row(data: Bytes, kind: pa.DataType) -> pa.Array:
    """`data` as the only value of a large_binary or large_string array, neither copied nor checked."""
    return pa.Array.from_buffers(kind, 1, [None, pa.py_buffer(np.array([0, len(data)])), pa.py_buffer(data)])
