"""A tokenizer's model as the tables of the kernels."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.engines.config import Model, Unsupported
from hf_lazydata.kernels.native import Kernels
from hf_lazydata.kernels.types import (
    BYTE_BPE,
    CHARACTER_BPE,
    ID_BITS,
    MAX_TOKEN_BYTES,
    RANK_BITS,
    UNIGRAM,
    WORDPIECE,
    WordModel,
    scratch_for,
)

PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# The character that stands for each byte in a byte-level vocabulary.
BYTE_POINTS = np.arange(256)
BYTE_POINTS[np.setdiff1d(BYTE_POINTS, PRINTABLE)] = np.arange(256, 512 - len(PRINTABLE))
UNKNOWN_PENALTY = 10.0
MOST_TRIE_SLOTS = 1 << 22


def packed(entries: Sequence[bytes | str]) -> Ragged:
    return Ragged.from_binary(pa.array(entries, pa.large_binary()))


def trie_of(kernels: Kernels, entries: Sequence[bytes], ids: Sequence[int]) -> Array:
    nodes = len({entry[:size] for entry in entries for size in range(1, len(entry) + 1)})
    if nodes > MOST_TRIE_SLOTS * 0.7:
        raise Unsupported("its vocabulary is too large")
    trie, text = np.zeros(2 * min(1 << (nodes * 2 + 1024).bit_length(), MOST_TRIE_SLOTS), np.int32), packed(entries)
    kernels("fill_trie", trie, text.values, text.offsets, np.array(ids, np.int32))
    return trie


def _merge_table(kernels: Kernels, model: Model, ranks: Array) -> Array:
    ids, table = model.ids, np.full(1 << (2 * len(ranks) + 1).bit_length(), -1, np.int64)
    pairs = np.array([ids[each.left] << ID_BITS | ids[each.right] for each in model.merges], np.int64)
    kernels("fill_merges", table, pairs, ranks)
    return table


def _slimmed(kernels: Kernels, model: Model, tables: WordModel, entries: dict[bytes, int]) -> WordModel:
    """Byte-level tables that stay in the processor's cache.

    Wherever an entry is made, it is made as it is alone, so no other merge that would make it ever happens. And only
    entries that merging does not make have to be looked up as whole words.
    """
    text, ranks = packed(list(entries)), np.empty(len(entries), np.int64)
    scratch = scratch_for(int(text.lengths.max(initial=0)) + 64)
    kernels("last_merges", tables._replace(tries_whole_word=0), scratch, text.values, text.offsets, ranks)
    unmade = list(compress(entries, ranks < 0))
    trie = trie_of(kernels, unmade, [entries[entry] for entry in unmade])
    return tables._replace(trie=trie, merges=_merge_table(kernels, model, ranks[ranks >= 0]))


def model_tables(kernels: Kernels, model: Model, by_bytes: bool, id_bytes: int) -> WordModel:
    kinds = {"BPE": BYTE_BPE if by_bytes else CHARACTER_BPE} | (
        {} if by_bytes else {"Unigram": UNIGRAM, "WordPiece": WORDPIECE}
    )
    if (kind := kinds.get(model.type)) is None:
        raise Unsupported(f"its model is {'byte-level ' * by_bytes}{model.type}")
    scored = [] if isinstance(model.vocab, dict) else model.vocab
    ids = model.ids or {each.entry: id for id, each in enumerate(scored)}
    if by_bytes:
        to_bytes = dict.fromkeys(range(256), 256) | {int(point): byte for byte, point in enumerate(BYTE_POINTS)}
        spelled = {entry.translate(to_bytes): id for entry, id in ids.items()}
        entries = {entry.encode("latin-1"): id for entry, id in spelled.items() if entry and max(entry) < "\u0100"}
    else:
        entries = {entry.encode(): id for entry, id in ids.items()}
    if (
        max(ids.values(), default=0) >= 1 << ID_BITS
        or len(model.merges) >= 1 << RANK_BITS
        or (scored and max(map(len, entries)) > MAX_TOKEN_BYTES)
    ):
        raise Unsupported("its vocabulary is too large")
    listed = {} if by_bytes else entries
    trie, scores = trie_of(kernels, list(listed), list(listed.values())), [each.score for each in scored]
    if model.type == "BPE" and (model.dropout or model.continuing_subword_prefix or model.end_of_word_suffix):
        raise Unsupported("its BPE has dropout, a prefix or a suffix")
    names = map(chr, BYTE_POINTS) if by_bytes else (f"<0x{byte:02X}>" for byte in range(256))
    prefix = packed([model.continuing_subword_prefix or ""]).values
    tables = WordModel(
        kind=kind,
        id_bytes=id_bytes,
        trie=trie,
        byte_ids=np.array([ids.get(name, -1) for name in names], np.int32),
        merges=_merge_table(kernels, model, np.arange(len(model.merges))),
        merged=np.array([*(ids[each.left + each.right] for each in model.merges), 0], np.int32),
        scores=np.array([*scores, min(scores, default=0) - UNKNOWN_PENALTY], np.float64),
        sizes=np.array([len(each.entry.encode()) for each in scored], np.int32),
        unknown=ids.get(model.unk_token or "\0\0", -1) if model.unk_id is None else model.unk_id,
        fuses_unknown=model.fuse_unk,
        has_byte_fallback=model.byte_fallback,
        tries_whole_word=model.ignore_merges,
        continuing=kernels("node_of", trie, prefix, 0, len(prefix)),
        most_characters=model.max_input_chars_per_word,
    )
    return _slimmed(kernels, model, tables, entries) if by_bytes else tables
