"""Stored rows as a dataset shows them: in the types of a stock dataset, and packed rows with all that a trainer needs.

Ids are stored in two bytes where they fit, and boundaries as one length for each document. Neither would be right in
a dataset: -100 does not fit, and `Trainer` removes any column that the model does not name.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.chunks import IGNORED
from hf_lazydata.base.ragged import Array, Ragged, offsets_of, padded

# It is null. A stock collator that would add a mask, and so undo the boundaries, fails on that. Others pass it over.
NO_MASK = "attention_mask"


class PackedShape(NamedTuple):
    width: int
    pad_id: int


class Sizing(NamedTuple):
    """A dataset's description says this of its rows, so that it outlasts `.map`, joining and saving."""

    longest: int
    is_packed: bool

    def __str__(self) -> str:
        return f"hf_lazydata made {'packed ' * self.is_packed}rows of up to {self.longest} tokens."

    @classmethod
    def all_in(cls, description: str | None) -> list["Sizing"]:
        found = re.findall(r"hf_lazydata made (packed )?rows of up to (\d+) tokens", description or "")
        return [cls(int(longest), bool(packed)) for packed, longest in found]


def with_padding(sequences: Ragged, padding: Array) -> Ragged:
    """Each row's `seq_lengths`, with its padding as one more sequence."""
    rows = np.flatnonzero(padding)
    lengths = np.insert(sequences.values, sequences.offsets[rows + 1], padding[rows])
    return Ragged(lengths, sequences.offsets + offsets_of(padding > 0))


def positions_in(lengths: Array) -> Array:
    """From 0 in each of these sequences, laid end to end."""
    bounds = offsets_of(lengths)
    return np.asarray(np.arange(bounds[-1]) - bounds[:-1].repeat(lengths))


def are_packed(schema: pa.Schema) -> bool:
    return {"position_ids", NO_MASK} <= {*schema.names} and schema.field(NO_MASK).type == pa.null()


def one_sequence_each(ids: pa.ChunkedArray) -> dict[str, pa.Array]:
    lengths = np.asarray(pc.list_value_length(ids).fill_null(0), np.int64)
    columns = {"position_ids": (positions_in(lengths), lengths), "seq_lengths": (lengths, np.ones_like(lengths))}
    return {name: Ragged(values, offsets_of(sizes)).to_arrow() for name, (values, sizes) in columns.items()}


def _shown_type(name: str, kind: pa.DataType) -> pa.DataType:
    if not (pa.types.is_list(kind) and pa.types.is_integer(kind.value_type)):
        return kind
    if name == "labels" or kind.value_type == pa.uint32():
        return pa.list_(pa.int64())
    is_narrow = kind.value_type == pa.uint16() or (name == "input_ids" and kind.value_type.bit_width < 32)
    return pa.list_(pa.int32()) if is_narrow else kind


def shown_schema(stored: pa.Schema, packed: PackedShape | None) -> pa.Schema:
    kinds = {each.name: _shown_type(each.name, each.type) for each in stored}
    if packed:
        kinds |= {"labels": pa.list_(pa.int64()), "position_ids": pa.list_(pa.int64()), NO_MASK: pa.null()}
    return datasets.Features.from_arrow_schema(pa.schema(kinds)).arrow_schema


def _packed_columns(stored: pa.RecordBatch, shape: PackedShape) -> dict[str, Ragged]:
    ids = Ragged.from_arrow(stored["input_ids"])
    sequences = with_padding(Ragged.from_arrow(stored["seq_lengths"]), shape.width - ids.lengths)
    labels = Ragged.from_arrow(stored["labels"]) if "labels" in stored.schema.names else ids
    columns = {"input_ids": padded(ids, shape.pad_id, shape.width), "labels": padded(labels, IGNORED, shape.width)}
    columns["position_ids"] = positions_in(sequences.values)
    columns["labels"].ravel()[columns["position_ids"] == 0] = IGNORED
    offsets = np.arange(len(ids) + 1) * shape.width
    return {name: Ragged(values.ravel(), offsets) for name, values in columns.items()} | {"seq_lengths": sequences}


def shown(stored: pa.RecordBatch, fields: Sequence[pa.Field], packed: PackedShape | None) -> list[pa.Array]:
    """Some of the columns of `shown_schema`."""
    made, arrays = _packed_columns(stored, packed) if packed else {}, []
    for each in fields:
        if each.type == pa.null():
            arrays.append(pa.nulls(len(stored)))
        elif each.name not in made and stored[each.name].type == each.type:
            arrays.append(stored[each.name])
        else:
            rows = made[each.name] if made else Ragged.from_arrow(stored[each.name])
            arrays.append(rows.astype(each.type.value_type.to_pandas_dtype()).to_arrow())
    return arrays
