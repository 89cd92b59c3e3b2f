"""Which columns a task wants, and finding them in a record whatever their letter case."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_lazydata.errors import InputError, MissingColumnError

KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", type(None): "null"}
CHECK_NAME = "Check the names in filters=, text_template= and keep_columns="
NAME_IT = "Name the right one with text_column="


class BadRecord(Exception):
    """Raised by code that knows what is wrong with a record, for the reader that knows where it is."""

    def __init__(self, cause: str, remedy: str = "Fix the record", kind: type[InputError] = InputError) -> None:
        self.cause, self.remedy, self.kind = cause, remedy, kind


def cut_off() -> BadRecord:
    return BadRecord("the file is cut off here", "Fetch it again")


def find_column(wanted: str, columns: Sequence[str]) -> int | None:
    """The position of a column, by its exact name or else regardless of letter case and surrounding spaces."""
    found = [index for index, name in enumerate(columns) if name == wanted] or [
        index for index, name in enumerate(columns) if name.strip().casefold() == wanted.strip().casefold()
    ]
    if len(found) > 1:
        names = ", ".join(repr(columns[index]) for index in found)
        raise BadRecord(f"several columns could be {wanted!r}: {names}", "Rename all but one")
    return found[0] if found else None


def listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(name[:60]) for name in columns[:30]) or "none"


def no_column(wanted: str, columns: Sequence[str], remedy: str = NAME_IT) -> BadRecord:
    cause = f"there is no column {wanted!r} (columns: {listed(columns)})"
    return BadRecord(cause, remedy, MissingColumnError)


def path_to(wanted: str, columns: Sequence[str]) -> tuple[int, str] | None:
    """A column's position, and what is left of a dotted name. A column that has the whole name comes first."""
    for cut in (len(wanted), *(at for at, character in enumerate(wanted) if character == ".")):
        if (position := find_column(wanted[:cut], columns)) is not None:
            return position, wanted[cut + 1 :]
    return None


def _nested(value: Any, rest: str, wanted: str, *, required: bool) -> Any:
    while rest and value is not None:
        keys = list(value) if isinstance(value, dict) else []
        if (found := path_to(rest, keys)) is None:
            if required:
                raise no_column(wanted, [wanted.removesuffix(rest) + key for key in keys])
            return None
        value, rest = value[keys[found[0]]], found[1]
    return value


def _with_hint(problem: BadRecord, record: dict[str, Any], wanted: Sequence[str]) -> BadRecord:
    """If the column lies deeper, the remedy says how to get there."""
    for key, value in record.items():
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict) and (names := [name for name in wanted if name in inner]):
            is_list = isinstance(value, list) or isinstance(inner[names[0]], list)
            problem.remedy = f"Pass field={key!r}" if is_list else f"Pass text_column={f'{key}.{names[0]}'!r}"
            break
    return problem


@dataclass(frozen=True)
class Wanted:
    """
    Attributes:
        texts: Columns that every record has, each holding a string or null.
        values: Columns of any values, which read as None where a record lacks them.
        any_of: Groups of `values`, of which a record needs one whole.
        are_numbers: Whether the names are positions in a table that has no header.
        remedy: For a record that lacks a column.
        extra: Like `values`, but left as Arrow arrays where they come so.
        needed: Those that no record may lack, besides `texts`.
    """

    texts: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    any_of: tuple[tuple[str, ...], ...] = ()
    remedy: str = NAME_IT
    are_numbers: bool = False
    extra: tuple[str, ...] = ()
    needed: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.texts + self.values + self.extra

    @property
    def only_text(self) -> str | None:
        """The column's name, if one of text is all that is wanted. Readers have faster ways for that."""
        return self.texts[0] if len(self.texts) == len(self.names) == 1 else None

    def find(self, columns: Sequence[str]) -> list[tuple[int, str] | None]:
        """`path_to` each of `names` among a record's `columns`."""
        found = {name: path_to(name, columns) for name in self.names}
        for name in self.texts:
            if found[name] is None:
                raise no_column(name, columns, self.remedy)
        for name in self.needed:
            if found[name] is None:
                raise no_column(name, columns, CHECK_NAME)
        if self.any_of and not any(None not in map(found.get, group) for group in self.any_of):
            groups = ", nor ".join(" with ".join(map(repr, group)) for group in self.any_of)
            cause = f"there is no column {groups} (columns: {listed(columns)})"
            raise BadRecord(cause, self.remedy, MissingColumnError)
        return [found[name] for name in self.names]

    @cached_property
    def _paths(self) -> dict[tuple[str, ...], tuple[list[str | None], list[str]]]:
        """For records with the same keys: the key of each name and, if any lies deeper, the rest of each."""
        return {}

    def values_in(self, record: object) -> list[Any]:
        """The value of each of `names` in a JSON record."""
        if not isinstance(record, dict):
            kind, example = KINDS.get(type(record), "a number"), json.dumps({self.names[0]: "..."})
            raise BadRecord(f"the record is {kind}, not an object", f"Write each record as {example}")
        if (paths := self._paths.get(columns := tuple(record))) is None:
            try:
                found = self.find(columns)
            except BadRecord as problem:
                raise _with_hint(problem, record, self.names) from None
            rests = [path[1] if path else "" for path in found]
            paths = [columns[path[0]] if path else None for path in found], rests if any(rests) else []
            if len(self._paths) < 1000:
                self._paths[columns] = paths
        values = list(map(record.get, paths[0]))
        for index, rest in enumerate(paths[1]):
            name = self.names[index]
            values[index] = _nested(values[index], rest, name, required=name in self.texts or name in self.needed)
        for name, text in zip(self.texts, values, strict=False):
            if text is not None and not isinstance(text, str):
                raise BadRecord(f"{name!r} is {KINDS.get(type(text), 'a number')}, not a string")
        return values
