"""Finding documents that came before, and documents that quote other texts."""

from hf_lazydata.kernels.compiler import inlined, kernel, load1, load4, load8
from hf_lazydata.kernels.types import ANCHOR_TOKENS, I32, I64, U8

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
def _bit(anchors: U8, rolled: int) -> int:
    return ((rolled * B) >> 24) & (8 * len(anchors) - 1)


@kernel
def learn_grams(ids: I32, offsets: I64, width: int, anchors: U8, grams: I64) -> int:
    """Each n-gram goes into the hash table `grams`, and its first tokens set a bit. A shorter text counts whole."""
    for row in range(len(offsets) - 1):
        size = min(width, offsets[row + 1] - offsets[row])
        for start in range(offsets[row], offsets[row + 1] - size + 1 if size >= ANCHOR_TOKENS else 0):
            rolled = 0
            for at in range(size):
                rolled = rolled * A + ids[start + at] + 1
                if at == ANCHOR_TOKENS - 1:
                    anchors[_bit(anchors, rolled) >> 3] |= 1 << (_bit(anchors, rolled) & 7)
            grams[_slot(grams, _mixed(rolled, C) | 1)] = _mixed(rolled, C) | 1
    return 0


@inlined
def _goes_on(ids: I32, at: int, stop: int, rolled: int, widths: U8, grams: I64) -> bool:
    """Whether the anchor that ends before `at` starts one of `grams`."""
    for width in range(ANCHOR_TOKENS, len(widths)):
        if widths[width] and grams[_slot(grams, _mixed(rolled, C) | 1)]:
            return True
        if at == stop:
            break
        rolled, at = rolled * A + ids[at] + 1, at + 1
    return False


@kernel
def mark_quotes(ids: I32, offsets: I64, widths: U8, anchors: U8, grams: I64, marks: U8) -> int:
    """`widths` is 1 at each length that `grams` has."""
    oldest = 1
    for _ in range(ANCHOR_TOKENS):
        oldest *= A
    for row in range(len(marks)):
        start, stop, rolled = offsets[row], offsets[row + 1], 0
        for at in range(start, min(start + ANCHOR_TOKENS - 1, stop)):
            rolled = rolled * A + load4(ids, at) + 1
        leaving = 0
        for at in range(start + ANCHOR_TOKENS - 1, stop):
            rolled = rolled * A + (load4(ids, at) + 1 - leaving * oldest)
            leaving, bit = load4(ids, at - ANCHOR_TOKENS + 1) + 1, _bit(anchors, rolled)
            if load1(anchors, bit >> 3) >> (bit & 7) & 1 and _goes_on(ids, at + 1, stop, rolled, widths, grams):
                marks[row] = 1
                break
    return 0


EXPORTED = (mark_repeats, learn_grams, mark_quotes)
