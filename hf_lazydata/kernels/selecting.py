"""Finding documents that came before, and documents that quote other texts."""

from hf_lazydata.kernels.compiler import inlined, kernel, load1, load4, load8
from hf_lazydata.kernels.types import I32, I64, U8

A, B, C = 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D, 0x3C79AC492BA7B653
LOW = 0xFFFFFFFF


@inlined
def _mixed(value: int, factor: int) -> int:
    value *= factor
    return value ^ ((value >> 32) & LOW)


@kernel
def mark_repeats(data: U8, offsets: I64, keys: I64, checks: I32, marks: U8) -> int:
    """A document is known by 95 bits, which `keys` and `checks` hold as a hash table."""
    for row in range(len(marks)):
        at, stop = offsets[row], offsets[row + 1]
        one, two = _mixed(stop - at + 1, C), _mixed(stop - at + 1, A)
        while at + 8 <= stop:
            word = load8(data, at)
            one, two, at = _mixed(one ^ word, A), _mixed(two + word, B), at + 8
        while at < stop:
            one, two, at = _mixed(one ^ data[at], A), _mixed(two + data[at], B), at + 1
        key, check = _mixed(one, C) | 1, _mixed(two, C) >> 32
        slot = (_mixed(two, A) & 0x7FFFFFFFFFFFFFFF) % len(keys)
        while keys[slot] and (keys[slot] != key or checks[slot] != check):
            slot = slot + 1 if slot + 1 < len(keys) else 0
        marks[row] = keys[slot] != 0
        keys[slot], checks[slot] = key, check
    return 0


@inlined
def _slot(grams: I64, key: int) -> int:
    slot = (key >> 8) & (len(grams) - 1)
    while grams[slot] and grams[slot] != key:
        slot = (slot + 1) & (len(grams) - 1)
    return slot


@inlined
def _hash(ids: I32, start: int, stop: int) -> int:
    value = 0
    for at in range(start, stop):
        value = value * A + load4(ids, at) + 1
    return value


@inlined
def _bit(anchors: U8, value: int) -> int:
    return ((value * B) >> 24) & (8 * len(anchors) - 1)


@inlined
def _is_anchor(anchors: U8, value: int) -> int:
    return load1(anchors, _bit(anchors, value) >> 3) >> (_bit(anchors, value) & 7) & 1


@kernel
def learn_grams(ids: I32, offsets: I64, width: int, short: int, anchors: U8, grams: I64) -> int:
    """Each n-gram goes into the hash table `grams`, or a shorter text whole. Each `short` ids in a row set a bit."""
    for row in range(len(offsets) - 1):
        first, stop = offsets[row], offsets[row + 1]
        size = min(width, stop - first)
        for start in range(first, stop - short + 1):
            bit = _bit(anchors, _hash(ids, start, start + short))
            anchors[bit >> 3] |= 1 << (bit & 7)
        for start in range(first, stop - size + 1):
            key = _mixed(_hash(ids, start, start + size), C) | 1
            grams[_slot(grams, key)] = key
    return 0


@inlined
def _starts_gram(ids: I32, start: int, stop: int, widths: U8, grams: I64) -> bool:
    value = 0
    for width in range(1, min(len(widths), stop - start + 1)):
        value = value * A + load4(ids, start + width - 1) + 1
        if widths[width] and grams[_slot(grams, _mixed(value, C) | 1)]:
            return True
    return False


@kernel
def mark_quotes(ids: I32, offsets: I64, widths: U8, short: int, stride: int, anchors: U8, grams: I64, marks: U8) -> int:
    """`widths` is 1 at each length that `grams` has. Even the least holds `short` ids that start at a stride."""
    for row in range(len(marks)):
        first, stop = offsets[row], offsets[row + 1]
        for at in range(first, stop - short + 1, stride):
            start = at
            while start >= first and start > at - stride and _is_anchor(anchors, _hash(ids, start, start + short)):
                if _starts_gram(ids, start, stop, widths, grams):
                    marks[row] = 1
                    break
                start -= 1
            if marks[row]:
                break
    return 0


EXPORTED = (mark_repeats, learn_grams, mark_quotes)
