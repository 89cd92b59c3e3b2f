"""Arrow values as the Python values that were written.

Arrow gives each object the keys of all, filled with nulls, and datasets stores what varies in type as JSON text.
"""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

Restore = Callable[[Any], Any]


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # datasets keeps a plain string as it is
        return text


def _restorer(kind: pa.DataType) -> Restore:
    """For a value that is not null."""
    if getattr(kind, "extension_name", None) == "arrow.json":
        return _from_json
    if pa.types.is_struct(kind):
        fields = {each.name: _restorer(each.type) for each in kind}
        return lambda value: {key: fields[key](each) for key, each in value.items() if each is not None}
    if pa.types.is_map(kind):
        of_value = _restorer(kind.item_type)
        return lambda pairs: {key: None if each is None else of_value(each) for key, each in pairs}
    if pa.types.is_nested(kind) and kind.num_fields == 1:
        of_item = _restorer(kind.field(0).type)
        return lambda items: [None if each is None else of_item(each) for each in items]
    return lambda value: value


def as_written(column: pa.Array) -> list[Any]:
    if column.null_count == len(column):
        return [None] * len(column)
    restore = _restorer(column.type)
    return [None if value is None else restore(value) for value in column.to_pylist()]
