"""The options of a command, made from the dataclasses that the functions take."""

import ast
import inspect
import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import partial, wraps
from typing import Annotated, Any, get_origin

from typer import Option

from hf_lazydata.errors import OptionError
from hf_lazydata.options import alternatives, choices_of, descriptions, names

Command = Callable[..., None]


def _object(flag: str, text: str) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(options := json.loads(text or "null"), dict | None):
            return options
    raise OptionError(f"""{flag} must be a JSON object, such as '{{"name": true}}'.""")


def _conditions(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        with suppress(ValueError):
            return json.loads(text)
    raise OptionError("""--filters must be a list of conditions, such as '[["score", ">=", 3]]'.""")


def _per_side(flag: str, text: str) -> tuple[int, ...] | int:
    try:
        return tuple(map(int, text.split(":"))) if ":" in text else int(text)
    except ValueError:
        raise OptionError(f"{flag} must be a number, or two as in 50:60, not {text!r}.") from None


def _unescaped(text: str) -> str:
    return re.sub(r"\\([nt\\])", lambda match: {"n": "\n", "t": "\t", "\\": "\\"}[match[1]], text)


def _name_or_number(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _parameter(name: str, classes: Sequence[type[Any]]) -> tuple[inspect.Parameter, Callable[[Any], Any] | None]:
    """An option that is None unless it is given, and what turns its text into the field's value.

    Where several classes have the field, the last describes it. If it is a choice, each tells of its own.
    """
    found = [(each, descriptions(cls)[name]) for cls in classes for each in fields(cls) if each.name == name]
    field, about = found[-1]
    choices = dict.fromkeys(
        choice
        for each, _ in found
        for kind in alternatives(each.type)
        for choice in choices_of(kind)
        if isinstance(choice, str)
    )
    about = " ".join(dict.fromkeys(text for _, text in found)) if choices else about
    default = None if choices and len({each.default for each, _ in found}) > 1 else field.default
    kinds = [kind for kind in alternatives(field.type) if kind is not type(None)]
    flag, origins = f"--{field.name.replace('_', '-')}", [get_origin(kind) for kind in kinds]
    kind: Any = kinds[0] if kinds in ([int], [float]) else str
    convert: Callable[[Any], Any] | None = None
    metavar = "|".join(choices) or None
    if bool in kinds:
        kind, flag = bool, f"{flag}/--no-{flag[2:]}" if field.default else flag
    elif name == "filters":
        convert, metavar = _conditions, "JSON"
    elif name == "text_template":
        convert, about = _unescaped, f"{about} \\n, \\t and \\\\ are escapes."
    elif name == "max_tokens":
        kind, metavar = float, "INTEGER"  # such as 1e9
    elif Iterable in origins:
        kind, about = list[str], "Files of evaluation texts. A document that shares an n-gram with one is dropped."
    elif dict in origins:
        convert, metavar = partial(_object, flag), "JSON"
        about += " Keep credentials in the environment, where ps cannot see them." * (name == "storage_options")
    elif kinds == [str, int]:
        convert = _name_or_number
    elif tuple in origins:
        convert, metavar = partial(_per_side, flag), "N[:M]"
    elif Sequence in origins:
        kind, about = list[str], f"{about} Repeat it for more."
    about = re.sub(r"`(\w+)`", r"\1", about)
    about += f" [default: {default}]" if default and default is not MISSING else ""
    option = Annotated[kind | None, Option(flag, help=about, metavar=metavar, show_default=False)]
    unset = inspect.Parameter.empty if default is MISSING else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=unset, annotation=option), convert


def with_options(*classes: type[Any], without: Container[str] = ()) -> Callable[[Command], Command]:
    """Give a command an option for each field. Those that the user names reach it as the dict `given`."""

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != "given"]
        made = {name: _parameter(name, classes) for name in names(*classes) if name not in without}

        @wraps(command)
        def call(**values: Any) -> None:
            given = {}
            for name, (_, convert) in made.items():
                if (value := values.pop(name)) is not None and value != []:
                    given[name] = convert(value) if convert else value
            command(given=given, **values)

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *(each for each, _ in made.values()))]
        parameters.sort(key=lambda each: each.default is not each.empty)  # the help lists those that are required first
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {each.name: each.annotation for each in parameters}
        return call

    return decorate


def only(cls: type[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in names(cls) if name in given}
