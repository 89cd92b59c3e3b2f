"""The values of one column to an Arrow array, as stock encoding gives it, but without a call for each value.

Stock code encodes each example as it is yielded, then converts in batches. For plain values that encoding changes
nothing, so it is skipped wherever a batch shows itself to be plain. Any other batch takes the stock route.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.releases import (
    MIXED_AS_JSON,
    OptimizedTypedSequence,
    cast_array_to_feature,
    cast_to_python_objects,
    encode_nested_example,
    generate_from_arrow_type,
    holds_json,
)

PLAIN_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}
LISTS = (datasets.List, datasets.LargeList)


def _stock_encoded(feature: Any, value: Any) -> Any:
    return encode_nested_example(feature, cast_to_python_objects(value), level=1)


def _is_scalar(feature: Any) -> bool:
    return type(feature) in (datasets.Value, datasets.ClassLabel)


def _is_plain(feature: Any) -> bool:
    if isinstance(feature, dict):
        return all(map(_is_plain, feature.values()))
    return _is_plain(feature.feature) if isinstance(feature, LISTS) else _is_scalar(feature)


def _encoded_image(feature: Any, value: Any) -> Any:
    """Only pixels need the stock search for arrays and tensors."""
    is_stored = type(value) in (str, bytes) or (type(value) is dict and type(value.get("bytes")) is bytes)
    return feature.encode_example(value) if is_stored else _stock_encoded(feature, value)


def keeper(feature: Any) -> Callable[[Any], Any] | None:
    """What to hold of a value until its batch is full, since a generator may go on to change it. None: the value."""
    if _is_scalar(feature):
        return None
    if type(feature) is datasets.Image:
        return partial(_encoded_image, feature)
    if not _is_plain(feature):
        return lambda value: _stock_encoded(feature, value)
    if isinstance(feature, dict):
        fields = [(name, keeper(each)) for name, each in feature.items()]
        return lambda value: (
            {name: keep(value.get(name)) if keep else value.get(name) for name, keep in fields}
            if type(value) is dict
            else _stock_encoded(feature, value)
        )
    if keep := keeper(feature.feature):
        return lambda value: [keep(item) for item in value] if type(value) is list else _stock_encoded(feature, value)
    return lambda value: value[:] if type(value) is list else _stock_encoded(feature, value)


def _needs_no_encoding(found: pa.DataType, feature: Any) -> bool:
    """Whether values that Arrow reads as `found` are ones that `feature` would leave as they are."""
    if pa.types.is_null(found):
        return True
    if isinstance(feature, dict):
        is_struct = pa.types.is_struct(found) and found.names == list(feature)
        return is_struct and all(_needs_no_encoding(field.type, feature[field.name]) for field in found)
    if isinstance(feature, LISTS):
        return pa.types.is_list(found) and _needs_no_encoding(found.value_type, feature.feature)
    kinds = (pa.types.is_integer, pa.types.is_floating)
    return bool(found == feature.pa_type) or any(kind(found) and kind(feature.pa_type) for kind in kinds)


def _scalars(values: Sequence[Any]) -> pa.Array | None:
    """The array, if all values have one plain type or are None."""
    kinds = set(map(type, values)) - {type(None)}
    return pa.array(values, PLAIN_TYPES[kinds.pop()]) if len(kinds) == 1 and kinds <= PLAIN_TYPES.keys() else None


def _labels(feature: datasets.ClassLabel, array: pa.Array) -> pa.Array | None:
    if array.type == pa.string():
        encoded = array.dictionary_encode()
        ids = [feature.encode_example(name) for name in encoded.dictionary.to_pylist()]
        return pa.array(ids, pa.int64()).take(encoded.indices)
    in_range = array.type == pa.int64() and -1 <= pc.min(array).as_py() <= pc.max(array).as_py() < feature.num_classes
    return array if in_range else None


def _without_encoding(feature: Any, values: Sequence[Any]) -> pa.Array | None:
    try:
        array = _scalars(values) if _is_scalar(feature) else pa.array(values)
        if array is None:
            return None
        if isinstance(feature, datasets.ClassLabel):
            return _labels(feature, array)
        if not _needs_no_encoding(array.type, feature):
            return None
        is_final = _is_scalar(feature) and array.type == feature.pa_type
        return array if is_final else cast_array_to_feature(array, feature)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None  # the stock route copes, or words the error


def declared_column(feature: Any, values: Sequence[Any]) -> pa.Array:
    """`values` are what `keeper` gave."""
    if _is_plain(feature):
        if (array := _without_encoding(feature, values)) is not None:
            return array
        values = [_stock_encoded(feature, value) for value in values]
    return pa.array(OptimizedTypedSequence(list(values), type=feature, **MIXED_AS_JSON))


def inferred_column(name: str, values: Sequence[Any], known: Any) -> tuple[pa.Array, Any]:
    """The array, and its feature. `known` is the feature so far, if any."""
    settled = known if known is not None and holds_json(known) else None
    sequence = OptimizedTypedSequence(list(values), type=settled, col=name, **MIXED_AS_JSON)
    if settled is not None:
        return pa.array(sequence), settled
    if not sequence.trying_int_optimization and (array := _scalars(values)) is not None:
        return array, generate_from_arrow_type(array.type)
    array, feature = pa.array(sequence), sequence.get_inferred_type()
    if known is not None and holds_json(feature):  # objects that lack some fields still fit the earlier struct
        with suppress(pa.ArrowException):
            return pa.array(sequence := OptimizedTypedSequence(list(values), col=name)), sequence.get_inferred_type()
    return array, feature


def widened(known: datasets.Features, found: datasets.Features) -> datasets.Features:
    """Features that fit both without changing a value. Raises ValueError if there are none."""
    if known == found:
        return known
    if known.keys() != found.keys():
        raise ValueError(f"the columns are {list(found)}, but earlier examples have {list(known)}")
    features = datasets.Features(known)
    for name in known:
        old, new = (pa.schema([each.arrow_schema.field(name)]) for each in (known, found))
        try:
            both = pa.unify_schemas([old, new], promote_options="permissive")
        except pa.ArrowException:
            raise ValueError(f"{name!r} is {found[name]}, but {known[name]} in earlier examples") from None
        if both != old:
            features[name] = found[name] if both == new else datasets.Features.from_arrow_schema(both)[name]
    return features
