"""`write_store`: a store of the user's own texts or arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import IdType, Ragged
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.io.files import PathLike, local_folder
from hf_lazydata.io.progress import Advance
from hf_lazydata.jobs.location import Folder
from hf_lazydata.jobs.options import ShardOptions
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.options import takes
from hf_lazydata.stores.shards import ShardStore

BATCH_BYTES = 4 << 20


def _checked(value: object, dtype: np.dtype[Any] | None) -> Any:
    """UTF-8 for a text field, whose `dtype` is None, and else an array of its own."""
    if dtype is None:
        if not isinstance(value, str):
            raise ValueError(f"it is a {type(value).__name__}, but the field holds text")
        return value.encode()
    given = np.asarray(value)
    if given.ndim != 1 or given.dtype.kind not in "iufb":
        raise ValueError(
            f"it has {given.ndim} dimensions and the type {given.dtype}, but must be a flat list of numbers"
        )
    with np.errstate(invalid="ignore", over="ignore"):
        array = given.astype(dtype)
    if given.dtype != dtype:
        may_round = given.dtype.kind == dtype.kind == "f"
        if (changed := np.isinf(array) != np.isinf(given) if may_round else array != given).any():
            raise ValueError(f"{given[changed][0]} does not fit {dtype}; pass another dtype=")
    return array


def _dtype_for(value: object, asked: Any) -> np.dtype[Any] | None:
    if isinstance(value, str):
        return None
    if asked is None and isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        asked = value.dtype if len(value) or value.dtype != np.float64 else None  # np.array([]) names no type
    has_fractions = np.size(value) and np.asarray(value).dtype.kind == "f"  # type: ignore[arg-type]
    return np.dtype(np.dtype(asked or (np.float64 if has_fractions else np.int32)).name)


def _column(values: list[Any], dtype: np.dtype[Any] | None) -> pa.Array:
    if dtype is None:
        return pa.array(values, pa.large_binary()).view(pa.large_string())
    return Ragged.from_arrays(values, dtype).to_arrow()


def _write(records: Iterable[Any], dtype: Any, writer: ShardWriter) -> None:
    dtypes: dict[str, np.dtype[Any] | None] = {}
    held: dict[str, list[Any]] = {}
    size = 0

    def flush() -> None:
        writer.write(pa.record_batch({name: _column(values, dtypes[name]) for name, values in held.items()}))
        held.clear()

    for index, record in enumerate(records):
        fields = record if isinstance(record, Mapping) else {"text" if isinstance(record, str) else "input_ids": record}
        if not fields or (dtypes and fields.keys() != dtypes.keys()):
            raise InputError(f"Record {index} has the fields {list(fields)}, not {list(dtypes)}. Nothing was written.")
        for name in list(dtypes or fields):
            try:
                if index == 0:
                    dtypes[name] = _dtype_for(fields[name], dtype.get(name) if isinstance(dtype, Mapping) else dtype)
                held.setdefault(name, []).append(value := _checked(fields[name], dtypes[name]))
            except (ValueError, TypeError) as error:
                raise InputError(f"Record {index}, field {name!r}: {error}. Nothing was written.") from error
            size += len(value) * getattr(value, "itemsize", 1) + 100
        if size >= BATCH_BYTES:
            flush()
            size = 0
    if not dtypes:
        raise InputError("There are no records to write.")
    if held:
        flush()


@dataclass(frozen=True, kw_only=True)
class WriteStoreOptions(ShardOptions):
    """
    Attributes:
        dtype: The type of the arrays, or a dict of them by field. By default it is that of the first array, and int32
            for lists of integers. A value that does not fit is an error.
        overwrite: Replace an earlier store. A folder that holds anything else is never replaced.
    """

    dtype: IdType | Mapping[str, IdType] | None = None
    overwrite: bool = False


class _WriteRecords(Task[Iterable[Any]]):
    kind = "records"

    def __init__(self, options: WriteStoreOptions) -> None:
        self._dtype, self.max_shard_bytes = options.dtype, options.shard_bytes

    def __call__(self, work: Iterable[Any], writer: ShardWriter, advance: Advance) -> object:
        _write(work, self._dtype, writer)
        return {}


@takes(WriteStoreOptions)
def write_store(path: PathLike, records: Iterable[Any], options: WriteStoreOptions) -> None:
    """Write texts, flat arrays, or dicts of those as a store. It appears whole or not at all.

    >>> lazy.write_store("pairs", [{"prompt": "Two and two?", "input_ids": [4]}])
    >>> lazy.open_store("pairs", field="prompt")[0]
    'Two and two?'
    """
    if isinstance(records, str | dict):
        raise OptionError("records must be an iterable of records, such as a list of strings or of dicts.")
    folder = Folder(local_folder(path), overwrite=options.overwrite)
    ShardStore.build(_WriteRecords(options), [Job("", records, "the records")], folder, Execution())
