"""The cache of words, and of the pieces that new words split into.

A key holds up to 15 bytes of a word and a tag: its length and its place. A longer word's key is its hash, and the word
itself lies in the arena. A value holds up to 15 bytes of ids and their size, or else points into the arena.
"""

from hf_lazydata.kernels.compiler import inlined, load1, load8, store8
from hf_lazydata.kernels.models import SPREAD
from hf_lazydata.kernels.types import ARENA, DOUBTFUL, I64, NO_ROOM, U8, WAITING, WAITS, WORDS, Memory

SHORT, LONG_TAG, LONGEST_KEPT = 15, 128, 160
IN_ARENA = 16  # the top byte of a value that is not its size. A negative one is DOUBTFUL or WAITS.
STIR = 0x42B2AE3D27D4EB4F


@inlined
def _bytes_at(text: U8, at: int, size: int) -> int:
    """Up to 8."""
    if at + 8 <= len(text):
        return load8(text, at) & ((1 << 4 * size << 4 * size) - 1)
    value = 0
    for index in range(size):
        value |= load1(text, at + index) << 8 * index
    return value


@inlined
def word_key(text: U8, start: int, size: int, place: int) -> tuple[int, int]:
    if size <= SHORT:
        low, high = _bytes_at(text, start, min(size, 8)), _bytes_at(text, start + 8, max(size - 8, 0))
        return low, high | (size | place) << 56
    low = load8(text, start + size - 8)
    for at in range(start, start + size - 8, 8):
        low = (low ^ low >> 29) * SPREAD ^ load8(text, at)
    return low, size | (LONG_TAG | place) << 56


@inlined
def home_slot(slots: I64, low: int, high: int) -> int:
    """Two slots share a line of the processor's cache."""
    mixed = (low * SPREAD ^ high) * STIR
    return ((mixed >> 37) ^ (mixed >> 18)) & (len(slots) - 8)


@inlined
def copy_bytes(target: U8, to: int, source: U8, start: int, size: int) -> None:
    """It may write 8 bytes too many."""
    for at in range(0, size, 8):
        store8(target, to + at, _bytes_at(source, start + at, min(size - at, 8)))


@inlined
def find_slot(memory: Memory, slot: int, low: int, high: int, text: U8, start: int, size: int) -> int:
    """The word's slot, or the free one where it would go."""
    slots = memory.slots
    while load8(slots, slot + 1):
        if load8(slots, slot) == low and load8(slots, slot + 1) == high:
            differs = 0
            for at in range(0, size if size > SHORT else 0, 8):
                last = min(at, size - 8)
                differs |= load8(memory.arena, (load8(slots, slot + 2) >> 32) + last) ^ load8(text, start + last)
            if not differs:
                break
        slot = (slot + 4) & (len(slots) - 1)
    return slot


@inlined
def _claimed(memory: Memory, slot: int, low: int, high: int, text: U8, start: int, size: int, more: int) -> bool:
    """Takes a free slot, with `size` bytes of the word and room for `more` in the arena, unless either is full."""
    at = memory.counters[ARENA]
    if 16 * memory.counters[WORDS] > 3 * len(memory.slots) or at + size + more + 16 > len(memory.arena):
        return False
    copy_bytes(memory.arena, at, text, start, size)
    memory.slots[slot], memory.slots[slot + 1], memory.slots[slot + 2] = low, high, at << 32 | (at + size)
    memory.counters[WORDS] += 1
    memory.counters[ARENA] += size + more
    return True


@inlined
def remember(
    memory: Memory, slot: int, low: int, high: int, text: U8, start: int, size: int, out: U8, to: int, used: int
) -> None:
    is_inline = size <= SHORT and used <= SHORT
    if size <= LONGEST_KEPT and _claimed(
        memory, slot, low, high, text, start, size * (size > SHORT), 0 if is_inline else used
    ):
        if is_inline:
            memory.slots[slot + 2], memory.slots[slot + 3] = load8(out, to), _bytes_at(out, to + 8, 7) | used << 56
        else:
            copy_bytes(memory.arena, memory.slots[slot + 2] & 0xFFFFFFFF, out, to, used)
            memory.slots[slot + 3] = used | IN_ARENA << 56


@inlined
def let_wait(memory: Memory, slot: int, low: int, high: int, text: U8, start: int, size: int, place: int) -> int:
    waiting, at = memory.waiting, memory.counters[WAITING]
    if at == len(waiting) or not _claimed(memory, slot, low, high, text, start, size, 0):
        return DOUBTFUL
    waiting[at], waiting[at + 1], waiting[at + 2], waiting[at + 3] = slot, memory.slots[slot + 2] >> 32, size, place
    memory.slots[slot + 3], memory.counters[WAITING] = WAITS << 56, at + 4
    return WAITS


@inlined
def recall(memory: Memory, slot: int, out: U8, to: int, limit: int) -> int:
    """Writes the ids of a slot, and gives their bytes or why there are none."""
    used = load8(memory.slots, slot + 3) >> 56
    if used != IN_ARENA:
        store8(out, to, load8(memory.slots, slot + 2))
        store8(out, to + 8, load8(memory.slots, slot + 3))
        return used if to + used <= limit else NO_ROOM
    used = load8(memory.slots, slot + 3) & 0xFFFFFFFF
    if to + used > limit:
        return NO_ROOM
    copy_bytes(out, to, memory.arena, load8(memory.slots, slot + 2) & 0xFFFFFFFF, used)
    return used


@inlined
def settle(memory: Memory, slot: int, out: U8, used: int) -> None:
    """Gives a word that has waited its ids."""
    at = memory.counters[ARENA]
    if used < 0 or at + used + 16 > len(memory.arena):
        memory.slots[slot + 3] = DOUBTFUL << 56
        return
    copy_bytes(memory.arena, at, out, 0, used)
    memory.slots[slot + 2], memory.slots[slot + 3] = memory.slots[slot + 2] >> 32 << 32 | at, used | IN_ARENA << 56
    memory.counters[ARENA] += used
