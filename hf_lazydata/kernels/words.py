"""Texts to ids through a cache of words. Most words have been seen before, and cost one lookup and a 16-byte copy.

The words of a block are cut first, and their slots fetched, so that waiting for memory overlaps.
"""

from hf_lazydata.kernels.cache import copy_bytes, find_slot, home_slot, let_wait, recall, remember, settle, word_key
from hf_lazydata.kernels.compiler import inlined, kernel, load1, load2, load8, prefetch, store4, store8
from hf_lazydata.kernels.models import ROOT, child, fill_merges, fill_trie, last_merges, node_of
from hf_lazydata.kernels.splitting import LEAD, code_point, ids_of, normalized
from hf_lazydata.kernels.types import (
    ASK_KINDS,
    BLOCK,
    DOUBTFUL,
    END,
    FIRST,
    I64,
    MARK,
    NO_ROOM,
    START,
    U8,
    WAITING,
    WAITS,
    Cuts,
    Memory,
    Scratch,
    Splitter,
    WordModel,
)

NOT_ASCII = ~0x7F7F7F7F7F7F7F7F
# Where the parts of `Memory.block` start.
LOWS, HIGHS, SLOTS = BLOCK + 8, 2 * (BLOCK + 8), 3 * (BLOCK + 8)


@inlined
def _is_seam(cuts: Cuts, text: U8, at: int) -> int:
    before = at - 1
    while load1(text, before) & 0xC0 == 0x80:
        before -= 1
    return load1(
        cuts.seams, 256 * load1(cuts.ends, code_point(text, before)) + load1(cuts.begins, code_point(text, at))
    )


@inlined
def _cut(cuts: Cuts, block: I64, text: U8, start: int, stop: int) -> int:
    """Notes the cuts before the bytes `start` to `stop` from the second place of `block` on, and counts them."""
    count, pairs = 1, cuts.pairs
    while start < stop:
        if start + 8 <= stop and not (load8(text, start - 1) | load8(text, start)) & NOT_ASCII:
            for step in range(8):
                store8(block, count, start + step)
                count += load1(pairs, load2(text, start + step - 1))
        else:
            for at in range(start, min(start + 8, stop)):
                store8(block, count, at)
                verdict = load1(pairs, load2(text, at - 1))
                count += _is_seam(cuts, text, at) if verdict == ASK_KINDS else verdict
        start += 8
    return count - 1


@inlined
def _stretch(
    cuts: Cuts,
    splitter: Splitter,
    model: WordModel,
    memory: Memory,
    scratch: Scratch,
    text: U8,
    first: int,
    last: int,
    opening: int,
    out: U8,
    to: int,
) -> tuple[int, int]:
    """The ids of the text between two added tokens. Gives where they end, and 0 or the worst that a word met."""
    block, slots, at, outcome, closing = memory.block, memory.slots, first + 1, 0, cuts.places & END
    block[0] = first
    while block[0] < last:
        count, at = _cut(cuts, block, text, at, min(at + BLOCK, last)), at + BLOCK
        if at >= last:
            block[count + 1], count = last, count + 1
        if to + 16 * count + 32 > len(out):
            return to, NO_ROOM
        for word in range(count):
            start, stop = load8(block, word), load8(block, word + 1)
            low, high = word_key(text, start, stop - start, opening * (start == first) | closing * (stop == last))
            slot = home_slot(slots, low, high)
            prefetch(slots, slot)
            store8(block, LOWS + word, low)
            store8(block, HIGHS + word, high)
            store8(block, SLOTS + word, slot)
        for word in range(count):
            low, high, slot = load8(block, LOWS + word), load8(block, HIGHS + word), load8(block, SLOTS + word)
            likely = slot + 4 * ((load8(slots, slot) ^ low) | (load8(slots, slot + 1) ^ high) != 0)
            used = load8(slots, likely + 3) >> 56
            if (load8(slots, likely) ^ low) | (load8(slots, likely + 1) ^ high) | used >> 4:
                start = load8(block, word)
                size, place = load8(block, word + 1) - start, high >> 56 & (START | FIRST | END)
                likely = find_slot(memory, slot, low, high, text, start, size)
                limit = len(out) - 16 * (count - word) - 32
                if load8(slots, likely + 1):
                    used = recall(memory, likely, out, to, limit)
                else:
                    used = normalized(splitter, scratch.text, text, start, start + size, place)
                    if used >= 0:
                        used = ids_of(splitter, model, memory, scratch, used, place, out, to, limit)
                        likely = find_slot(memory, likely, low, high, text, start, size)  # a piece may have taken it
                    if used >= 0:
                        remember(memory, likely, low, high, text, start, size, out, to, used)
                    elif used == WAITS:
                        used = let_wait(memory, likely, low, high, text, start, size, place)
                if used <= NO_ROOM:
                    return to, used
                if used < 0:
                    outcome, used = used if outcome != DOUBTFUL else outcome, 0
            else:
                store8(out, to, load8(slots, likely + 2))
                store8(out, to + 8, load8(slots, likely + 3))
            to += used
        block[0] = block[count]
    return to, outcome


@inlined
def _next_added(cuts: Cuts, text: U8, start: int, stop: int) -> tuple[int, int, int]:
    """Where the first added token starts and ends, and its id. Of several at one place, the longest."""
    opens = cuts.opens_added
    while start < stop:
        while start + 4 < stop and not (
            load1(opens, load2(text, start))
            | load1(opens, load2(text, start + 1))
            | load1(opens, load2(text, start + 2))
            | load1(opens, load2(text, start + 3))
        ):
            start += 4
        node, at, end, id = child(cuts.added, ROOT, text[start]), start + 1, start, 0
        while node >= 0:
            if cuts.added[2 * node + 1] >= 0:
                end, id = at, cuts.added_ids[cuts.added[2 * node + 1]]
            node, at = child(cuts.added, node, text[at]) if at < stop else -1, at + 1
        if end > start:
            return start, end, id
        start += 1
    return stop, stop, 0


@kernel
def encode(
    cuts: Cuts,
    splitter: Splitter,
    model: WordModel,
    memory: Memory,
    scratch: Scratch,
    text: U8,
    offsets: I64,
    out: U8,
    ends: I64,
    outcomes: I64,
) -> int:
    """Fills in where each text's ids end, and whether it is DOUBTFUL or WAITS. Gives 0, or why it stopped."""
    to = 0 * len(out)
    for row in range(len(offsets) - 1):
        at, last, outcomes[row] = offsets[row], offsets[row + 1], 0
        while at < last and outcomes[row] != DOUBTFUL:
            stop, end, id = _next_added(cuts, text, at, last)
            opening = cuts.places & (START | FIRST * (at == offsets[row]))
            to, outcome = _stretch(cuts, splitter, model, memory, scratch, text, at, stop, opening, out, to)
            if outcome <= NO_ROOM or to + 32 > len(out):
                return min(outcome, NO_ROOM)
            if outcome or id < 0:
                outcomes[row] = min(id, 0) or outcome
            store4(out, to, id)
            to, at = to + model.id_bytes * (end > stop), end
        ends[row + 1] = to // model.id_bytes
    return 0


@inlined
def _keeps_its_edges(
    cuts: Cuts, splitter: Splitter, word: U8, start: int, size: int, text: U8, last: int, place: int
) -> bool:
    """The cuts around a word were proved for what its outer characters become alone. They have to hold as it is."""
    before, final = start + size - 1, last - 1
    if last == LEAD:
        return place & END != 0
    while word[before] & 0xC0 == 0x80:
        before -= 1
    while text[final] & 0xC0 == 0x80:
        final -= 1
    began, ended = cuts.begins[code_point(word, start)], cuts.ends[code_point(word, before)]
    begins, ends, seams = splitter.kinds[code_point(text, LEAD)], splitter.kinds[code_point(text, final)], cuts.seams
    for other in range(256 if begins != began or ends != ended else 0):
        if not place & START and seams[256 * other + began] > seams[256 * other + begins]:
            return False
        if not place & END and ended != MARK and seams[256 * ended + other] > seams[256 * ends + other]:
            return False
    return True


@kernel
def learn(
    cuts: Cuts, splitter: Splitter, model: WordModel, memory: Memory, scratch: Scratch, text: U8, offsets: I64, out: U8
) -> int:
    """The words that wait, as the normalizer gave them."""
    for word in range(len(offsets) - 1):
        slot, start, size = memory.waiting[4 * word], memory.waiting[4 * word + 1], memory.waiting[4 * word + 2]
        place, last, used = memory.waiting[4 * word + 3], LEAD + offsets[word + 1] - offsets[word], DOUBTFUL
        if last + 16 <= len(scratch.text):
            copy_bytes(scratch.text, LEAD, text, offsets[word], last - LEAD)
            if _keeps_its_edges(cuts, splitter, memory.arena, start, size, scratch.text, last, place):
                used = ids_of(splitter, model, memory, scratch, last, place, out, 0 * last, len(out) - 32)
        settle(memory, slot, out, used)
    memory.counters[WAITING] = 0
    return 0


EXPORTED = (encode, learn, fill_trie, fill_merges, node_of, last_merges)
