"""How options are defined, checked and passed.

An option is one field of a frozen dataclass, described under "Attributes:" in that class's docstring. `takes` gives a
function those fields as its parameters; the builders and the command are made from the same classes.
"""

import difflib
import inspect
import numbers
import re
import textwrap
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, get_args, get_origin, overload

from hf_lazydata.errors import OptionError

Kind = TypeVar("Kind")
First = TypeVar("First")
Second = TypeVar("Second")
Result = TypeVar("Result")
Fields = ParamSpec("Fields")
Parsed = TypeVar("Parsed", covariant=True)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Fields that are a `Literal` or a `bool` are checked here. A subclass checks the rest, after calling this."""

    def __post_init__(self) -> None:
        for each in fields(self):
            if choices := choices_of(each.type):
                value = getattr(self, each.name)
                object.__setattr__(self, each.name, value := getattr(value, "value", value))  # an enum of datasets
                one_of(each.name, value, choices)


def alternatives(annotation: object) -> tuple[object, ...]:
    """The members of a union, or else the type itself."""
    return get_args(annotation) if get_origin(annotation) in (typing.Union, types.UnionType) else (annotation,)


def choices_of(annotation: object) -> list[object]:
    """All values of a type, if they are few."""
    listed: dict[object, tuple[object, ...]] = {bool: (True, False), type(None): (None,)}
    each = [get_args(kind) if get_origin(kind) is Literal else listed.get(kind) for kind in alternatives(annotation)]
    return [value for values in each for value in values or ()] if all(each) else []


def descriptions(cls: type[Any]) -> dict[str, str]:
    """What the docstrings of a class and its bases say of each field."""
    found: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        section = inspect.cleandoc(f"\n{base.__doc__}").partition("Attributes:")[2]
        for _, listed, text in re.findall(r"^( +)([\w, ]+): (.*(?:\n\1 +.*)*)", section, re.MULTILINE):
            found |= dict.fromkeys(listed.split(", "), " ".join(text.split()))
    return found


def names(*classes: type[Any]) -> list[str]:
    return list(dict.fromkeys(field.name for cls in classes for field in fields(cls)))


def refuse_unknown(given: Mapping[str, object], known: Sequence[str], caller: str) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise OptionError(f"{caller} has no option {name!r}.{hint} Its options are: {', '.join(known)}.")


def pick(cls: type[Kind], given: Mapping[str, Any]) -> Kind:
    """`cls` made from those of the given options that it has. None stands for the default."""
    required = {each.name for each in fields(cls) if each.default is each.default_factory is MISSING}  # type: ignore[arg-type]
    return cls(**{name: given.get(name) for name in names(cls) if given.get(name) is not None or name in required})


class _Decorator(Protocol[Fields, Parsed]):
    @overload
    def __call__(self, function: Callable[[First, Parsed], Result]) -> Callable[Concatenate[First, Fields], Result]: ...
    @overload
    def __call__(
        self, function: Callable[[First, Second, Parsed], Result]
    ) -> Callable[Concatenate[First, Second, Fields], Result]: ...


def takes(options: Callable[Fields, Kind]) -> _Decorator[Fields, Kind]:
    """Let a function whose last parameter is a dataclass be called with that class's fields.

    Type checkers, editors and `help()` all see those fields, with their types, defaults and descriptions.
    """
    cls = cast(type[Any], options)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own = inspect.signature(function)
        leading = list(own.parameters.values())[:-1]
        signature = own.replace(parameters=[*leading, *inspect.signature(cls).parameters.values()])
        known = [name for name in signature.parameters if name != "self"]

        @wraps(function)
        def call(*arguments: Any, **given: Any) -> Any:
            refuse_unknown(given, known, f"{function.__qualname__.removesuffix('.__init__')}()")
            if not arguments and "dataset" in given and leading[0].name == "data":
                given.setdefault("data", None)
            bound = signature.bind(*arguments, **given).arguments
            return function(*(bound[each.name] for each in leading), pick(cls, bound))

        about = descriptions(cls)
        entries = (f"{name}: {about.get(name, '')}" for name in signature.parameters if name in names(cls))
        listing = (textwrap.fill(each, 110, initial_indent=" " * 4, subsequent_indent=" " * 8) for each in entries)
        call.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Options:", *listing])
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


def one_of(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise OptionError(f"{name} must be one of {listed}, not {value!r}.")


def whole_number(name: str, value: object, least: int = 1, most: int = 2**63 - 1) -> int:
    """`value`, or an `OptionError` that names the option.

    >>> lazy.whole_number("seed", 7, least=0)
    7
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise OptionError(f"{name} must be at most {most:,}, not {value!r}.")
    return int(value)


def whole_numbers(options: object, *named: str, least: int = 1, most: int = 2**63 - 1) -> None:
    """Check fields of a frozen dataclass, and make NumPy's integers among them Python's."""
    for name in named:
        object.__setattr__(options, name, whole_number(name, getattr(options, name), least, most))


def byte_size(name: str, value: int | str, least: int = 1) -> int:
    """Bytes, from a number or a size such as "500MB" or "1GiB"."""
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGTP])(I?))?B?\s*", value.upper())
        if match is None:
            raise OptionError(f"{name} must be a number of bytes or a size such as '500MB', not {value!r}.")
        number, prefix, binary = match.groups()
        value = int(float(number) * (1024 if binary else 1000) ** " KMGTP".index(prefix or " "))
    return whole_number(name, value, least)
