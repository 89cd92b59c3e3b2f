"""`filters=`, in the forms that datasets' Parquet loader takes."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hf_lazydata.base.keys import Hash
from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import OptionError, shown

EXAMPLE = "[('score', '>=', 3), ('language', 'in', ['en', 'de'])]"
ROW = "\0row"


def _is_condition(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 3 and isinstance(value[0], str)


def _in_order(condition: Any) -> tuple[str, str, Any]:
    column, operator, value = condition
    if (operator in ("in", "not in")) != isinstance(value, list | tuple | set | frozenset | range):
        raise ValueError("'in' and 'not in' take a list, and the others one value")
    if operator in ("in", "not in") and not value:
        raise ValueError(f"the list for {column!r} is empty")
    if value is None:
        raise ValueError("nothing equals None; use pyarrow.compute.field(name).is_null()")
    return column, operator, sorted(value, key=repr) if operator in ("in", "not in") else value


def _columns_of(expression: pc.Expression) -> list[str]:
    """Arrow tells them only in the metadata of an expression's pickle."""
    schema = pa.ipc.open_file(expression.__reduce__()[1][0]).schema
    found, inside = [], 0
    for nested, name in re.findall(r"(?m)^(nested_)?field_ref: '(.*)'$", schema.to_string(truncate_metadata=False)):
        found += [] if nested or inside > 0 else [name]
        inside = -int(name) if nested else -inside - 1 if inside < 0 else max(inside - 1, 0)
    return found


class Filter:
    """A record passes where the expression is true. A null is not."""

    def __init__(self, filters: Any) -> None:
        self._compared: dict[str, pa.DataType] = {}
        try:
            if isinstance(filters, pc.Expression):
                self.expression, columns = filters, _columns_of(filters)
            else:
                groups = [[filters]] if _is_condition(filters) else [filters] if _is_condition(filters[0]) else filters
                groups = [list(map(_in_order, group)) for group in groups]
                self.expression, columns = pq.filters_to_expression(groups), []
                for column, _, value in (each for group in groups for each in group):
                    self._compared[column] = pa.array(value if isinstance(value, list) else [value]).type
                    columns.append(column)
        except (TypeError, ValueError, LookupError, pa.ArrowException) as error:
            raise OptionError(
                f"filters cannot be read ({shown(error)}). Pass conditions such as {EXAMPLE}, a list of such lists of "
                "which one has to hold, or a pyarrow expression."
            ) from None
        self.columns = tuple(dict.fromkeys(columns))

    @property
    def key(self) -> str:
        return Hash(self.expression.__reduce__()[1][0]).hexdigest()

    def _comparable(self, name: str, column: pa.Array) -> pa.Array:
        """A CSV holds nothing but text, which is read as what it is compared with."""
        kind = self._compared.get(name, pa.null())
        is_text = column.type in (pa.string(), pa.large_string())
        if kind == pa.null() or not (column.type == pa.null() or (is_text and kind != pa.string())):
            return column
        if is_text:
            column = pc.if_else(pc.equal(column := pc.utf8_trim_whitespace(column), ""), None, column)
        with suppress(pa.ArrowInvalid):
            return column.cast(kind)
        return column.cast(pa.float64() if pa.types.is_integer(kind) else kind)

    def passing(self, columns: dict[str, pa.Array], count: int) -> Array:
        """The numbers of those rows."""
        table = pa.table(
            {name: self._comparable(name, each) for name, each in columns.items()} | {ROW: np.arange(count)}
        )
        return np.sort(table.filter(self.expression)[ROW].to_numpy())

    def possible_groups(self, file: Any) -> set[int] | None:
        """The row groups of a Parquet file that its statistics do not rule out. None if they cannot tell."""
        import pyarrow.dataset

        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(file)
            return {group.id for group in fragment.subset(self.expression).row_groups}
        return None
