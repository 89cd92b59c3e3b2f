"""All that the kernels need of a tokenizer, with a proof for each place at which they cut a text into words."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Array
from hf_lazydata.engines.config import Component, Config, Unsupported, steps
from hf_lazydata.engines.normalizing import SPACE_MARK, Normalizer, blanks, marks_and_joiners
from hf_lazydata.engines.patterns import (
    CODE_POINTS,
    KNOWN,
    SplitStep,
    classes_in,
    members,
    openers,
    points_of,
    proven_seams,
    split_steps,
    text_of,
)
from hf_lazydata.engines.vocabulary import BYTE_POINTS, model_tables, packed, trie_of
from hf_lazydata.kernels import types
from hf_lazydata.kernels.native import Kernels
from hf_lazydata.kernels.types import Cuts, Splitter, WordModel


def _replacing_spaces(mark: str) -> Component:
    return {"type": "Replace", "pattern": {"String": " "}, "content": mark}


class Pipeline(NamedTuple):
    """A tokenizer's steps in the order in which the kernels take them: normalizing, a prefix, splitting."""

    normalizer: Normalizer
    prefix: str
    prefix_way: int
    splitters: list[Component]

    @classmethod
    def of(cls, normalizer: Component | None, pre_tokenizer: Component | None) -> "Pipeline":
        normalizers, splitters, prefix, way = steps(normalizer), steps(pre_tokenizer), "", types.NO_PREFIX
        if normalizers == [{"type": "Prepend", "prepend": SPACE_MARK}, _replacing_spaces(SPACE_MARK)]:
            normalizers, prefix, way = normalizers[1:], SPACE_MARK, types.ALWAYS_AT_START
        if normalizers[-1:] == [_replacing_spaces(SPACE_MARK)]:  # no space is left to split at
            splitters = [each for each in splitters if each.get("pattern") != {"String": " "} or each["invert"]]
        kinds = [each["type"] for each in splitters]
        if "Metaspace" in kinds:
            prefix, scheme = splitters[-1].get("replacement", ""), splitters[-1].get("prepend_scheme")
            if kinds == ["Metaspace"] and not way:
                ways = {"always": types.AT_START, "first": types.AT_FIRST, "never": types.NO_PREFIX}
                normalizers, way = [*normalizers, _replacing_spaces(prefix)], ways[str(scheme)]
            elif kinds == ["WhitespaceSplit", "Metaspace"] and scheme == "always" and not way:
                way = types.ON_EACH
            else:
                raise Unsupported(f"it has the pre-tokenizers {' + '.join(kinds)} with these settings")
        for at, each in enumerate(splitters):
            if each["type"] == "ByteLevel" and (each["add_prefix_space"] or kinds.count("ByteLevel") > 1):
                if at or way or kinds.count("ByteLevel") > 1:
                    raise Unsupported("it has ByteLevel with these settings after another step")
                prefix, way = " ", types.AT_START
        if way == types.AT_FIRST and any(each.get("strip_left") for each in normalizers):
            raise Unsupported("it strips a text before it marks its start")
        return cls(Normalizer(normalizers), prefix, way, splitters)


class Tables(NamedTuple):
    cuts: Cuts
    splitter: Splitter
    model: WordModel

    def to_bytes(self) -> bytes:
        values = [
            pa.array(np.atleast_1d(each).astype(getattr(each, "dtype", np.int64))) for part in self for each in part
        ]
        batch = pa.record_batch(
            {str(at): pa.ListArray.from_arrays([0, len(each)], each) for at, each in enumerate(values)}
        )
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as stream:
            stream.write_batch(batch)
        return bytes(sink.getvalue())

    @classmethod
    def from_bytes(cls, data: memoryview) -> "Tables":
        arrays = (
            column.values.to_numpy() for column in pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch().columns
        )
        return cls(
            *(
                part(*(int(next(arrays)[0]) if kind is int else next(arrays) for kind in part.__annotations__.values()))
                for part in cls.__annotations__.values()
            )
        )


class _Characters:
    """What the normalizer makes of each character that it takes alone, and the traits of all."""

    def __init__(self, normalizer: Normalizer) -> None:
        self.traits = np.full(CODE_POINTS, types.DOUBTED, np.uint8)
        self.traits[KNOWN] = 0
        none: Array = np.zeros(CODE_POINTS, bool)
        self.marks, joiners = marks_and_joiners() if normalizer.heeds_neighbours else (none, none)
        self.in_context = self.marks | joiners
        alone = KNOWN[~self.in_context[KNOWN]]
        made = zip(alone.tolist(), normalizer(text_of(alone)), strict=True) if normalizer.steps else ()
        self.changed = {point: text for point, text in made if text != chr(point)}
        is_blank, self.firsts, self.lasts = blanks(), np.arange(CODE_POINTS), np.arange(CODE_POINTS)
        self.is_blank = is_blank.copy()
        for point, text in self.changed.items():
            self.traits[point] |= types.MAPPED
            self.is_blank[point] |= not text or is_blank[ord(text[0])] or is_blank[ord(text[-1])]
            self.firsts[point], self.lasts[point] = (ord(text[0]), ord(text[-1])) if text else (-1, -1)
            self.in_context[point] = len(text.encode()) > 255 or bool(text and self.marks[ord(text[0])])
        self.traits |= self.in_context * np.uint8(types.IN_CONTEXT) | self.is_blank * np.uint8(types.BLANK)
        if "Precompiled" in normalizer.kinds:  # it takes CR LF as one character
            self.traits[ord("\r")] |= types.IN_CONTEXT
            self.lasts[ord("\r")] = -1


def _kinds(classes: list[Array]) -> Array:
    kinds = np.zeros(CODE_POINTS, np.int64)
    for each in classes:
        kinds[KNOWN[128:]] = np.unique(2 * kinds[KNOWN[128:]] + each[KNOWN[128:]], return_inverse=True)[1]
    if kinds.max() + 128 >= types.MARK:
        raise Unsupported("its patterns tell too many kinds of characters apart")
    kinds += 128
    kinds[:128] = np.arange(128)
    return kinds.astype(np.uint8)


def _having(kinds: Array, chosen: Array) -> Array:
    return np.bincount(kinds[chosen], minlength=256) > 0


def _joined_by_merges(config: Config, pipeline: Pipeline) -> tuple[Array, Array] | None:
    """The characters on either side of each merge, if a word can be cut wherever none joins two."""
    model, kinds = config.model, [each["type"] for each in pipeline.splitters]
    if model.type != "BPE" or not model.byte_fallback or model.ignore_merges or kinds not in ([], ["Metaspace"]):
        return None
    if any(re.fullmatch("<0x..>", part) for each in model.merges for part in (each.left, each.right)):
        raise Unsupported("it merges byte tokens")
    return points_of("".join(each.left[-1] for each in model.merges)), points_of(
        "".join(each.right[0] for each in model.merges)
    )


def _added(config: Config, pipeline: Pipeline, characters: _Characters) -> dict[bytes, int]:
    """What to look for in the raw text, each with its id or DOUBTFUL. Characters that could hide one become doubted.

    The reference first matches the tokens that are not normalized, and then the others in the normalized rest.
    """
    normalizer, found = pipeline.normalizer, {}
    written = steps(config.normalizer)[pipeline.prefix_way == types.ALWAYS_AT_START :]
    raw_starts = {token.content[0] for token in config.added_tokens if not token.normalized}
    is_gentle = all(each["type"] == "NFC" for each in written) and pipeline.prefix_way != types.ALWAYS_AT_START
    wanted: set[str] = set()
    for token in sorted(config.added_tokens, key=lambda token: not token.normalized):
        text, is_plain = token.content, not (token.lstrip or token.rstrip or token.single_word)
        if token.normalized:
            if written:
                text = Normalizer(written)([text], [types.START | types.END])[0]
                if not text or (normalizer.collapses and characters.is_blank[points_of(text)].any()):
                    raise Unsupported(f"its normalizer changes the added token {token.content!r}")
                wanted.update(text)
            is_plain &= (
                is_gentle
                and raw_starts.isdisjoint(text)
                and (text == token.content)
                and (text.isascii() or not written)
            )
        found[text.encode()] = token.id if is_plain else types.DOUBTFUL
    if wanted:
        # Metaspace's mark stands for a space in what the characters are known to become.
        wanted |= {pipeline.prefix} if " " in wanted and len(written) < len(normalizer.steps) else set()
        hiding = [point for point, text in characters.changed.items() if not text or not wanted.isdisjoint(text)]
        characters.traits[hiding] |= types.DOUBTED
        if not (is_gentle and "".join(wanted).isascii()):
            characters.traits[characters.in_context] |= types.DOUBTED
    return found


def _by_byte(kinds: Array, *, last: bool) -> Array:
    """For each byte, the kinds of the characters that end, or begin, with it."""
    points = np.arange(CODE_POINTS)
    leads = np.select(
        [points < 0x800, points < 0x10000], [0xC0 | points >> 6, 0xE0 | points >> 12], 0xF0 | points >> 18
    )
    found = np.zeros((256, 256), np.float32)
    found[np.where(points < 128, points, 0x80 | points & 0x3F if last else leads), kinds] = 1
    return found


def _cuts(
    kernels: Kernels,
    pipeline: Pipeline,
    characters: _Characters,
    kinds: Array,
    seams: Array,
    added: dict[bytes, int],
) -> Cuts:
    normalizer, (ends, begins) = pipeline.normalizer, (kinds[each] for each in (characters.lasts, characters.firsts))
    is_barred = characters.in_context | (characters.traits & types.DOUBTED > 0)
    begins[is_barred | (characters.firsts < 0)] = types.NEVER
    ends[is_barred | (characters.lasts < 0) | (characters.is_blank & normalizer.collapses)] = types.NEVER
    ends[characters.marks] = types.NEVER if normalizer.collapses else types.MARK
    # A mark may be composed into anything but a blank, and other normalizers may remove it.
    possible = _having(kinds, ~blanks() if normalizer.kinds <= {"NFC"} else KNOWN)
    seams[types.MARK] = seams[possible].all(axis=0)
    seams[:, types.MARK :] = seams[types.NEVER :] = False
    seams[[ord(" "), kinds[ord(SPACE_MARK)]]] = False  # a space goes with the next word, which halves the lookups
    before, after = _by_byte(ends, last=True), _by_byte(begins, last=False).T
    some, not_all = before @ seams @ after > 0, before @ ~seams @ after > 0
    opens = np.zeros((256, 256), np.uint8)
    for token in added:
        opens[token[1] if len(token) > 1 else slice(None), token[0]] = 1
    start = types.START | (types.FIRST if pipeline.prefix_way == types.AT_FIRST else 0)
    has_prefix = pipeline.prefix_way not in (types.NO_PREFIX, types.ON_EACH)
    return Cuts(
        pairs=np.where(some, np.where(not_all, types.ASK_KINDS, types.CUT), types.NO_CUT).T.astype(np.uint8).ravel(),
        ends=ends,
        begins=begins,
        seams=seams.astype(np.uint8).ravel(),
        opens_added=opens.ravel(),
        added=trie_of(kernels, list(added), range(len(added))),
        added_ids=np.array(list(added.values()), np.int32),
        places=start | types.END if normalizer.heeds_neighbours or normalizer.collapses else start * has_prefix,
    )


def _programs(splitting: list[SplitStep], classes: dict[str, Array]) -> tuple[Array, Array, Array]:
    """The steps, the program and the sets of a `Splitter`."""
    starts: list[int] = []
    program: list[int] = []
    sets = list(classes.values())
    for instructions, action in splitting:
        starts += [len(program) // 4, action]
        for at, (operation, operand, least, most) in enumerate(instructions):
            if operation == types.FORK:
                sets, least = [*sets, openers(instructions, at + 1, classes)], len(sets)
            operand = list(classes).index(operand) if operand in classes else len(program) // 4 + operand
            program += [operation, operand, least, most]
    return np.array(starts, np.int32), np.array(program, np.int32), np.array(sets, np.uint8).ravel()


def tables_of(kernels: Kernels, config: Config, id_bytes: int) -> Tables:
    pipeline = Pipeline.of(config.normalizer, config.pre_tokenizer)
    collapses = pipeline.normalizer.collapses
    splitting = [step for each in pipeline.splitters for step in split_steps(each)]
    model = model_tables(kernels, config.model, any(action == types.TO_BYTES for _, action in splitting), id_bytes)
    classes = {name: members(name) for program, _ in splitting for name in classes_in(program)}
    joined = _joined_by_merges(config, pipeline)
    sides = [np.bincount(each, minlength=CODE_POINTS) > 0 for each in (*(joined or ()), points_of(SPACE_MARK))]
    kinds = _kinds([*classes.values(), *sides, blanks()])
    sets = {name: _having(kinds, each) for name, each in classes.items()}
    seams = proven_seams(splitting, sets)
    if joined:
        apart = np.ones((256, 256), bool)
        apart[kinds[joined[0]], kinds[joined[1]]] = False
        seams |= apart
    if not seams.any():
        raise Unsupported("no place can be shown at which it always parts words")
    characters = _Characters(pipeline.normalizer)
    added = _added(config, pipeline, characters)
    changed = packed([text if len(text.encode()) < 256 else "" for text in characters.changed.values()])
    mapped = np.zeros(CODE_POINTS if characters.changed else 0, np.int32)
    mapped[list(characters.changed)] = changed.offsets[:-1] << 8 | changed.lengths
    has_late_tokens = any(token.normalized for token in config.added_tokens)
    steps, program, all_sets = _programs(splitting, sets)
    splitter = Splitter(
        traits=characters.traits,
        mapped=mapped,
        mapped_bytes=changed.values,
        collapses=collapses,
        # There a mark may join an added token before it, and a removed character moves the text's start.
        doubts_marks_at_start=has_late_tokens or pipeline.prefix_way == types.AT_FIRST,
        prefix=packed([pipeline.prefix]).values,
        prefix_way=pipeline.prefix_way,
        kinds=kinds,
        byte_kinds=kinds[BYTE_POINTS],
        steps=steps,
        program=program,
        sets=all_sets,
    )
    return Tables(_cuts(kernels, pipeline, characters, kinds, seams, added), splitter, model)
