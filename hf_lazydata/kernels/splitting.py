"""A new word, normalized by tables that the tokenizer filled, and split as its pre-tokenizer would."""

from hf_lazydata.kernels.cache import find_slot, home_slot, recall, remember, word_key
from hf_lazydata.kernels.compiler import inlined, load1, load4, store4
from hf_lazydata.kernels.models import character_bytes, modelled
from hf_lazydata.kernels.types import (
    ALWAYS_AT_START,
    AT_FIRST,
    AT_START,
    BLANK,
    DOUBTED,
    DOUBTFUL,
    END,
    FIRST,
    FORK,
    IN_CONTEXT,
    INSIDE,
    JUMP,
    KEEP_ONLY,
    MAPPED,
    MATCH,
    NO_ROOM,
    NOT_BEFORE,
    ON_EACH,
    PIECE,
    REMOVE,
    RUN,
    START,
    TO_BYTES,
    U8,
    WAITS,
    Memory,
    Scratch,
    Splitter,
    WordModel,
)

# The marks on a word's bytes: a piece begins here, and it is left out.
BEGINS, REMOVED = 1, 2
# Before a word in the scratch text, for its prefix.
LEAD = 4


@inlined
def code_point(text: U8, at: int) -> int:
    lead = load1(text, at)
    if lead < 0x80:
        return lead
    size = character_bytes(lead)
    point = lead & (0x7F >> size)
    for index in range(1, size):
        point = point << 6 | load1(text, at + index) & 0x3F
    return point


@inlined
def normalized(splitter: Splitter, out: U8, text: U8, start: int, stop: int, place: int) -> int:
    """Writes from `LEAD` on, and gives the end. WAITS if only the normalizer itself can tell."""
    end, waits, at = LEAD, False, start
    was_blank = place & START != 0
    while at < stop:
        point, size = code_point(text, at), character_bytes(text[at])
        traits = splitter.traits[point]
        is_odd_start = at == start and place & START and splitter.doubts_marks_at_start
        if traits & DOUBTED or (
            is_odd_start and (traits & IN_CONTEXT or (traits & MAPPED and not splitter.mapped[point] & 255))
        ):
            return DOUBTFUL
        if end + 256 + LEAD > len(out):
            return NO_ROOM
        waits |= traits & IN_CONTEXT != 0 or (splitter.collapses != 0 and was_blank and traits & BLANK != 0)
        was_blank = traits & BLANK != 0
        if traits & MAPPED:
            for index in range(splitter.mapped[point] & 255):
                out[end], end = splitter.mapped_bytes[(splitter.mapped[point] >> 8) + index], end + 1
        else:
            for index in range(size):
                out[end], end = text[at + index], end + 1
        at += size
    return WAITS if waits or (splitter.collapses and was_blank and place & END) else end


@inlined
def _match(splitter: Splitter, scratch: Scratch, step: int, at: int, stop: int) -> int:
    """Where a pattern's match from `at` ends, or -1. It backtracks, as the reference's engine does."""
    program, sets, kinds, stack, depth = splitter.program, splitter.sets, scratch.kinds, scratch.stack, 0
    while True:
        operation, operand, fails = load4(program, 4 * step), load4(program, 4 * step + 1), False
        if operation == MATCH:
            return at
        if operation == RUN:
            least, most, count, shortest = load4(program, 4 * step + 2), load4(program, 4 * step + 3), 0, at
            while count < most and at < stop and load1(sets, 256 * operand + load1(kinds, at)):
                at, count = at + 1, count + 1
                while at < stop and load1(kinds, at) == INSIDE:
                    at += 1
                shortest = at if count == least else shortest
            fails = count < least
            if count > least:
                stack[depth], stack[depth + 1], stack[depth + 2], depth = step + 1, at, shortest, depth + 3
        elif operation == NOT_BEFORE:
            fails = at < stop and load1(sets, 256 * operand + load1(kinds, at)) != 0
        elif operation == FORK:
            if at < stop and not load1(sets, 256 * load4(program, 4 * step + 2) + load1(kinds, at)):
                operation = JUMP
            else:
                stack[depth], stack[depth + 1], stack[depth + 2], depth = operand, at, -1, depth + 3
        step = operand if operation == JUMP else step + 1
        if fails:
            if not depth:
                return -1
            step, at, shortest = stack[depth - 3], stack[depth - 2], stack[depth - 1]
            if shortest >= 0:  # a run gives back one character
                at -= 1
                while kinds[at] == INSIDE:
                    at -= 1
                stack[depth - 2] = at
            depth -= 3 * (at == shortest or shortest < 0)


@inlined
def _piece_end(marks: U8, start: int) -> int:
    while not marks[start + 1]:
        start += 1
    return start + 1


@inlined
def _split(splitter: Splitter, scratch: Scratch, first: int, last: int) -> None:
    text, kinds, marks = scratch.text, scratch.kinds, scratch.marks
    for at in range(first, last):
        marks[at], kinds[at] = 0, INSIDE if text[at] & 0xC0 == 0x80 else splitter.kinds[code_point(text, at)]
    marks[first] = marks[last] = BEGINS
    for step in range(0, len(splitter.steps), 2):
        action, at = splitter.steps[step + 1], first
        if action == TO_BYTES:
            for at in range(first, last):
                kinds[at] = splitter.byte_kinds[text[at]]
            continue
        matched, unmatched = BEGINS | REMOVED * (action == REMOVE), BEGINS | REMOVED * (action == KEEP_ONLY)
        while at < last:
            stop, in_gap = _piece_end(marks, at), False
            at = stop if marks[at] & REMOVED else at
            while at < stop:
                end = -1 if kinds[at] == INSIDE else _match(splitter, scratch, splitter.steps[step], at, stop)
                if end >= 0 or not in_gap:
                    marks[at] = matched if end >= 0 else unmatched
                at, in_gap = max(end, at + 1), end < 0


@inlined
def _has_prefix(prefix: U8, text: U8, start: int, stop: int) -> bool:
    size = 0
    while size < len(prefix) and start + size < stop and text[start + size] == prefix[size]:
        size += 1
    return size == len(prefix)


@inlined
def _prefixed(prefix: U8, text: U8, start: int) -> int:
    """What stood before `start` has been read."""
    for at in range(len(prefix)):
        text[start - len(prefix) + at] = prefix[at]
    return start - len(prefix)


@inlined
def _piece(
    model: WordModel,
    memory: Memory,
    scratch: Scratch,
    start: int,
    stop: int,
    is_part: bool,
    out: U8,
    to: int,
    limit: int,
) -> int:
    """Words that are new are mostly made of pieces that are not."""
    text, size, slot, low, high = scratch.text, stop - start, 0, 0, 0
    if is_part:
        low, high = word_key(text, start, size, PIECE)
        slot = find_slot(memory, home_slot(memory.slots, low, high), low, high, text, start, size)
        if memory.slots[slot + 1]:
            return recall(memory, slot, out, to, limit)
    count = modelled(model, scratch, text, start, stop)
    if count < 0 or to + count * model.id_bytes > limit:
        return count if count < 0 else NO_ROOM
    for index in range(count):
        store4(out, to + index * model.id_bytes, scratch.ids[index])
    if is_part:
        remember(memory, slot, low, high, text, start, size, out, to, count * model.id_bytes)
    return count * model.id_bytes


@inlined
def ids_of(
    splitter: Splitter,
    model: WordModel,
    memory: Memory,
    scratch: Scratch,
    last: int,
    place: int,
    out: U8,
    to: int,
    limit: int,
) -> int:
    """Writes those of the normalized word in the scratch text, and gives their bytes or why it cannot."""
    text, prefix, way, start, end = scratch.text, splitter.prefix, splitter.prefix_way, LEAD + 0 * last, to
    if last == LEAD:
        return 0
    is_due = (way == AT_START and place & START != 0) or (way == AT_FIRST and place & FIRST != 0)
    if (way == ALWAYS_AT_START and place & START) or (is_due and not _has_prefix(prefix, text, start, last)):
        start = _prefixed(prefix, text, start)
    _split(splitter, scratch, start, last)
    while start < last:
        stop = _piece_end(scratch.marks, start)
        if not scratch.marks[start] & REMOVED:
            is_part = stop < last or end > to
            if way == ON_EACH and not _has_prefix(prefix, text, start, stop):
                start = _prefixed(prefix, text, start)
            used = _piece(model, memory, scratch, start, stop, is_part, out, end, limit)
            if used < 0:
                return used
            end += used
        start = stop
    return end - to
