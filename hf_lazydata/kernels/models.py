"""The ids of one new word: BPE, Unigram and WordPiece, as the tokenizers library has them.

Each reads `text[start:stop]`, writes to `scratch.ids`, and gives their count or why it cannot.
"""

from hf_lazydata.kernels.compiler import inlined, kernel, load4, load8, prefetch, store8
from hf_lazydata.kernels.types import (
    BYTE_BPE,
    DOUBTFUL,
    F64,
    I32,
    I64,
    ID_BITS,
    MAX_WORD_BYTES,
    RANK_BITS,
    TOO_LONG,
    U8,
    UNIGRAM,
    WORDPIECE,
    Scratch,
    WordModel,
)

SPREAD = 0x1E3779B97F4A7C15
ROOT = 0  # of a trie
NO_MERGE = 1 << 62
SCANNED = 32  # among so few bids, the least is found faster without a tree
UNREACHED, UNKNOWN = -1, -2


@inlined
def character_bytes(lead: int) -> int:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


@inlined
def _trie_slot(trie: I32, node: int, byte: int) -> int:
    """That of the child, or else the free one where it would go. The root's is never free."""
    key, mask = node * 256 + byte + 1, len(trie) // 2 - 1
    slot = ((node * SPREAD >> 32) + byte) & mask
    while load4(trie, 2 * slot) != key and load4(trie, 2 * slot):
        slot = (slot + 1) & mask
    return slot


@inlined
def child(trie: I32, node: int, byte: int) -> int:
    slot = _trie_slot(trie, node, byte)
    return slot if load4(trie, 2 * slot) else -1


@kernel
def node_of(trie: I32, text: U8, start: int, stop: int) -> int:
    node = ROOT + 0 * start
    while start < stop and node >= 0:
        node, start = child(trie, node, text[start]), start + 1
    return node


@inlined
def _id_of(trie: I32, text: U8, start: int, stop: int) -> int:
    node = node_of(trie, text, start, stop)
    return trie[2 * node + 1] if node >= 0 else -1


@kernel
def fill_trie(trie: I32, text: U8, offsets: I64, ids: I32) -> int:
    """`trie` starts as zeros. Of equal entries, the last counts."""
    trie[0], trie[1] = -1, -1
    for entry in range(len(ids)):
        node = ROOT + 0 * entry
        for at in range(offsets[entry], offsets[entry + 1]):
            slot = _trie_slot(trie, node, text[at])
            if not trie[2 * slot]:
                trie[2 * slot], trie[2 * slot + 1] = node * 256 + text[at] + 1, -1
            node = slot
        if node != ROOT:
            trie[2 * node + 1] = ids[entry]
    return 0


@inlined
def _merge_home(merges: I64, pair: int) -> int:
    return (pair * SPREAD >> 32) & (len(merges) - 1)


@inlined
def _merge_slot(merges: I64, pair: int) -> int:
    slot = _merge_home(merges, pair)
    while load8(merges, slot) >> RANK_BITS != pair and load8(merges, slot) >= 0:
        slot = (slot + 1) & (len(merges) - 1)
    return slot


@kernel
def fill_merges(merges: I64, pairs: I64, ranks: I64) -> int:
    """`merges` starts as -1."""
    for rank in ranks:
        merges[_merge_slot(merges, pairs[rank])] = pairs[rank] << RANK_BITS | rank
    return 0


@inlined
def _bid(merges: I64, merged: I32, left: int, right: int, place: int) -> int:
    """The least bid is the next merge: that of the lowest rank, and then the leftmost."""
    entry = load8(merges, _merge_slot(merges, left << ID_BITS | right))
    rank = entry & ((1 << RANK_BITS) - 1) if entry >= 0 else 0
    prefetch(merged, rank)
    return rank << 32 | place if entry >= 0 else NO_MERGE


@inlined
def _place_bid(tree: I64, size: int, at: int, bid: int) -> None:
    leaf = size + at
    store8(tree, leaf, bid)
    while leaf > 1 and size > SCANNED:
        bid, leaf = min(bid, load8(tree, leaf ^ 1)), leaf >> 1
        store8(tree, leaf, bid)


@inlined
def _least_bid(tree: I64, size: int) -> int:
    if size > SCANNED:
        return load8(tree, 1)
    least = NO_MERGE
    for step in range(SCANNED):
        least = min(least, load8(tree, size + step))
    return least


@inlined
def _merged(model: WordModel, scratch: Scratch, size: int) -> int:
    """The symbols are a linked list. A tournament tree over their bids keeps a word of any length in n log n."""
    ids, links, tree, merges = scratch.ids, scratch.links, scratch.tree, model.merges
    for step in range(SCANNED):
        store8(tree, size + step, NO_MERGE)
    for at in range(size - 1):
        prefetch(merges, _merge_home(merges, ids[at] << ID_BITS | ids[at + 1]))
    for at in range(size):
        links[2 * at], links[2 * at + 1] = at - 1, at + 1
        tree[size + at] = _bid(merges, model.merged, ids[at], ids[at + 1], at) if at + 1 < size else NO_MERGE
    for node in range(size - 1 if size > SCANNED else 0, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    bid = _least_bid(tree, size)
    while bid != NO_MERGE:
        at, made = bid & 0xFFFFFFFF, model.merged[bid >> 32]
        before, gone = links[2 * at], links[2 * at + 1]
        after = links[2 * gone + 1]
        ids[at], links[2 * at + 1], scratch.stack[0] = made, after, bid >> 32
        prefetch(merges, _merge_home(merges, ids[max(before, 0)] << ID_BITS | made))
        _place_bid(tree, size, gone, NO_MERGE)
        _place_bid(tree, size, at, _bid(merges, model.merged, made, ids[after], at) if after < size else NO_MERGE)
        if after < size:
            links[2 * after] = at
        if before >= 0:
            _place_bid(tree, size, before, _bid(merges, model.merged, ids[before], made, before))
        bid = _least_bid(tree, size)
    count, at = 0, 0
    while at < size:
        ids[count], count, at = ids[at], count + 1, links[2 * at + 1]
    return count


@inlined
def _bpe(model: WordModel, scratch: Scratch, text: U8, start: int, stop: int) -> int:
    ids, count, was_unknown = scratch.ids, 0, False
    if stop - start > MAX_WORD_BYTES:
        return TOO_LONG
    id = _id_of(model.trie, text, start, stop) if model.tries_whole_word else -1
    if id >= 0:
        ids[0] = id
        return 1
    while start < stop:
        end = stop if model.kind == BYTE_BPE else start + character_bytes(text[start])
        id = -1 if model.kind == BYTE_BPE else _id_of(model.trie, text, start, end)
        if id >= 0:
            ids[count], count = id, count + 1
        elif model.kind == BYTE_BPE or model.has_byte_fallback:
            for at in range(start, end):
                ids[count], count = model.byte_ids[text[at]], count + 1
                if ids[count - 1] < 0:
                    return DOUBTFUL
        elif model.unknown < 0:
            return DOUBTFUL
        elif not (was_unknown and model.fuses_unknown):
            ids[count], count = model.unknown, count + 1
        start, was_unknown = end, id < 0
    return _merged(model, scratch, count)


@inlined
def _offer(best: F64, chosen: I32, place: int, score: float, id: int) -> None:
    """Of equal scores, the first stays."""
    if chosen[place] == UNREACHED or score > best[place & (len(best) - 1)]:
        best[place & (len(best) - 1)], chosen[place] = score, id


@inlined
def _unigram(model: WordModel, scratch: Scratch, text: U8, start: int, stop: int) -> int:
    """Viterbi. Scores are needed only as far back as a token is long, so they go round in a ring."""
    ids, best, chosen, size, at = scratch.ids, scratch.best, scratch.links, stop - start, 0
    for place in range(size + 1):
        chosen[place] = UNREACHED
    best[0] = 0.0
    while at < size:
        so_far, step = best[at & (len(best) - 1)], character_bytes(text[start + at])
        node, end, is_known = child(model.trie, ROOT, text[start + at]), at + 1, False
        while node >= 0:
            id = model.trie[2 * node + 1]
            if id >= 0:
                _offer(best, chosen, end, model.scores[id] + so_far, id)
                is_known |= end == at + step
            node, end = child(model.trie, node, text[start + end]) if end < size else -1, end + 1
        if not is_known:
            _offer(best, chosen, at + step, model.scores[len(model.scores) - 1] + so_far, UNKNOWN)
        at += step
    count = 0
    while at > 0:
        id = chosen[at]
        if id != UNKNOWN:
            at -= model.sizes[id]
        elif model.unknown < 0 or model.has_byte_fallback:
            return DOUBTFUL
        else:
            id, at = model.unknown, at - 1
            while text[start + at] & 0xC0 == 0x80:
                at -= 1
        if id != model.unknown or not count or ids[count - 1] != id:
            ids[count], count = id, count + 1
    for at in range(count // 2):
        ids[at], ids[count - 1 - at] = ids[count - 1 - at], ids[at]
    return count


@inlined
def _wordpiece(model: WordModel, scratch: Scratch, text: U8, start: int, stop: int) -> int:
    count, characters = 0, 0
    for at in range(start, stop):
        characters += text[at] & 0xC0 != 0x80
    while start < stop and characters <= model.most_characters:
        node, at, longest = model.continuing if count else ROOT, start, start
        while at < stop and node >= 0:
            node, at = child(model.trie, node, text[at]), at + 1
            if node >= 0 and model.trie[2 * node + 1] >= 0:
                scratch.ids[count], longest = model.trie[2 * node + 1], at
        if longest == start:
            break
        start, count = longest, count + 1
    if start == stop:
        return count
    scratch.ids[0] = model.unknown
    return 1 if model.unknown >= 0 else DOUBTFUL


@inlined
def modelled(model: WordModel, scratch: Scratch, text: U8, start: int, stop: int) -> int:
    if model.kind == UNIGRAM:
        return _unigram(model, scratch, text, start, stop)
    if model.kind == WORDPIECE:
        return _wordpiece(model, scratch, text, start, stop)
    return _bpe(model, scratch, text, start, stop)


@kernel
def last_merges(model: WordModel, scratch: Scratch, text: U8, offsets: I64, ranks: I64) -> int:
    """The rank of the merge that completes each entry when it stands alone, or -1 if merging does not make it."""
    for entry in range(len(ranks)):
        count = _bpe(model, scratch, text, offsets[entry], offsets[entry + 1])
        ranks[entry] = scratch.stack[0] if count == 1 and offsets[entry + 1] - offsets[entry] > 1 else -1
    return 0
