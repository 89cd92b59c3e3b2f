"""What kernels and their callers share. A kernel takes flat arrays, integers, and named tuples of those."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

U8 = NDArray[np.uint8]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F64 = NDArray[np.float64]

# Characters that no pattern tells apart are of one kind. Each ASCII character is its own. These three are set aside:
MARK, NEVER, INSIDE = 253, 254, 255  # a combining mark; no cut beside it; a later byte of a character
# What is known of a character.
MAPPED, IN_CONTEXT, BLANK, DOUBTED = 1, 2, 4, 8
# Whether a word ends between two bytes.
NO_CUT, CUT, ASK_KINDS = 0, 1, 2
# Where a word stands: at the start of a stretch between added tokens, of its document too, or at a stretch's end.
START, FIRST, END = 16, 32, 64
PIECE = FIRST  # without START, it tags a piece of a word in the cache
# The instructions of a pattern, and what a step of splitting does with its matches.
RUN, NOT_BEFORE, FORK, JUMP, MATCH = range(5)
ISOLATE, REMOVE, KEEP_ONLY, TO_BYTES = range(4)
# Which words get the prefix. All but the first way add none where it is there already.
NO_PREFIX, ALWAYS_AT_START, AT_START, AT_FIRST, ON_EACH = range(5)
BYTE_BPE, CHARACTER_BPE, UNIGRAM, WORDPIECE = range(4)
# What a kernel gives in place of a count.
DOUBTFUL, WAITS, NO_ROOM, TOO_LONG = -1, -2, -3, -4
# The counters of a `Memory`.
WORDS, ARENA, WAITING = range(3)

MAX_WORD_BYTES = 8_000_000  # that BPE merges
MAX_TOKEN_BYTES = 1000
ID_BITS, RANK_BITS = 20, 23
BLOCK = 2048
MOST_INSTRUCTIONS = 400


class Cuts(NamedTuple):
    """How a text is cut into added tokens and words."""

    pairs: U8  # by two bytes, as a little-endian number
    ends: U8  # for each code point, the kinds with which it ends and begins once it is normalized
    begins: U8
    seams: U8  # by two kinds
    opens_added: U8  # by two bytes
    added: I32  # a trie
    added_ids: I32  # DOUBTFUL for those that only the reference matches rightly
    places: int  # those of START, FIRST and END that make a difference


class Splitter(NamedTuple):
    """How a word is normalized and split."""

    traits: U8  # by code point
    mapped: I32  # by code point: where its normalized bytes start, times 256, plus their number
    mapped_bytes: U8
    collapses: int  # whether blanks change beside each other or at an end
    doubts_marks_at_start: int
    prefix: U8
    prefix_way: int
    kinds: U8  # by code point
    byte_kinds: U8
    steps: I32  # two numbers each: its first instruction, and what it does
    program: I32  # four numbers each: the operation, a set or a target, the least and the most characters
    # A FORK has, in place of the least, the set of the characters with which its first way can go on.
    sets: U8  # 256 kinds each


class WordModel(NamedTuple):
    kind: int
    id_bytes: int
    trie: I32  # two numbers for each slot: its parent's slot times 256 plus a byte, and its id or -1
    byte_ids: I32
    merges: I64  # a hash table of the two ids and the rank
    merged: I32  # by rank
    scores: F64  # the last is that of an unknown character
    sizes: I32
    unknown: int
    fuses_unknown: int
    has_byte_fallback: int
    tries_whole_word: int
    continuing: int  # the slot of WordPiece's prefix
    most_characters: int


class Memory(NamedTuple):
    """One thread's cache of words. A slot has four numbers: two of its key, and two that hold or point to its ids."""

    slots: I64
    arena: U8
    counters: I64
    waiting: I64  # for each word that waits for the normalizer: its slot, its bytes in the arena, and its place
    block: I64  # the cuts, the keys and the slots of the words at hand


class Scratch(NamedTuple):
    """Room for one new word."""

    text: U8
    kinds: U8
    marks: U8
    ids: I32
    links: I32
    tree: I64
    best: F64
    stack: I64


def scratch_for(size: int) -> Scratch:
    """Only what a word touches takes memory."""
    text, kinds, marks = (np.empty(size, np.uint8) for _ in range(3))
    ids, links, tree = (
        np.empty(size, np.int32),
        np.empty(2 * size, np.int32),
        np.empty(2 * min(size, MAX_WORD_BYTES), np.int64),
    )
    best = np.empty(1 << (MAX_TOKEN_BYTES + 4).bit_length(), np.float64)
    return Scratch(text, kinds, marks, ids, links, tree, best, np.empty(3 * MOST_INSTRUCTIONS, np.int64))
