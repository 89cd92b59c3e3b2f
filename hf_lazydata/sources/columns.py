"""Which columns a task wants, and finding them in a record whatever their letter case."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_lazydata.errors import InputError, MissingColumnError

KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", type(None): "null"}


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


def no_column(wanted: str, columns: Sequence[str]) -> BadRecord:
    cause = f"there is no column {wanted!r} (columns: {listed(columns)})"
    return BadRecord(cause, "Name the right one with text_column=", MissingColumnError)


@dataclass(frozen=True)
class Wanted:
    """
    Attributes:
        texts: Columns that every record has, each holding a string or null.
        values: Columns of any values, which read as None where a record lacks them.
        any_of: Groups of `values`, of which a record needs one whole.
    """

    texts: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    any_of: tuple[tuple[str, ...], ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.texts + self.values

    @property
    def only_text(self) -> str | None:
        """The column's name, if one of text is all that is wanted. Readers have faster ways for that."""
        return self.texts[0] if len(self.texts) == 1 and not self.values else None

    def find(self, columns: Sequence[str]) -> list[int | None]:
        """The position of each of `names` among a record's `columns`."""
        found = {name: find_column(name, columns) for name in self.names}
        for name in self.texts:
            if found[name] is None:
                raise no_column(name, columns)
        if self.any_of and not any(None not in map(found.get, group) for group in self.any_of):
            groups = ", nor ".join(" with ".join(map(repr, group)) for group in self.any_of)
            cause = f"there is no column {groups} (columns: {listed(columns)})"
            raise BadRecord(cause, "Rename the columns", MissingColumnError)
        return list(found.values())

    @cached_property
    def _keys(self) -> dict[tuple[str, ...], list[str | None]]:
        return {}

    def values_in(self, record: object) -> list[Any]:
        """The value of each of `names` in a JSON record."""
        if not isinstance(record, dict):
            kind, example = KINDS.get(type(record), "a number"), json.dumps({self.names[0]: "..."})
            raise BadRecord(f"the record is {kind}, not an object", f"Write each record as {example}")
        if (keys := self._keys.get(columns := tuple(record))) is None:
            keys = [None if at is None else columns[at] for at in self.find(columns)]
            if len(self._keys) < 1000:
                self._keys[columns] = keys
        values = list(map(record.get, keys))
        for key, text in zip(keys[: len(self.texts)], values, strict=False):
            if text is not None and not isinstance(text, str):
                raise BadRecord(f"{key!r} is {KINDS.get(type(text), 'a number')}, not a string")
        return values
