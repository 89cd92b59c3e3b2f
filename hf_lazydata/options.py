"""Checks shared by the option dataclasses, and the routing of keyword arguments to them."""

import difflib
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from hf_lazydata.errors import OptionError

Options = TypeVar("Options")


def names(*classes: type[Any]) -> list[str]:
    return [field.name for cls in classes for field in fields(cls)]


def refuse_unknown(given: Mapping[str, object], known: Sequence[str], caller: str) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise OptionError(f"{caller} has no option {name!r}.{hint} Its options are: {', '.join(known)}.")


def pick(cls: type[Options], given: Mapping[str, Any]) -> Options:
    """`cls` made from those of the given options that it has. None stands for the default."""
    return cls(**{name: given[name] for name in names(cls) if given.get(name) is not None})


def one_of(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise OptionError(f"{name} must be one of {listed}, not {value!r}.")


def whole_number(name: str, value: object, least: int = 1, most: int = 2**63 - 1) -> int:
    """`value`, or an `OptionError` that names the option.

    >>> lazy.whole_number("seed", 7, least=0)
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise OptionError(f"{name} must be at most {most:,}, not {value!r}.")
    return int(value)


def byte_size(name: str, value: int | str, least: int = 1) -> int:
    """Bytes, from a number or a size such as "500MB" or "1GiB"."""
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGTP])(I?))?B?\s*", value.upper())
        if match is None:
            raise OptionError(f"{name} must be a number of bytes or a size such as '500MB', not {value!r}.")
        number, prefix, binary = match.groups()
        value = int(float(number) * (1024 if binary else 1000) ** " KMGTP".index(prefix or " "))
    return whole_number(name, value, least)
