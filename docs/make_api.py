"""Write api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import hf_lazydata as lazy

PAGE = Path(__file__).with_name("api.md")
ENTRY = re.compile(r"^    ([\w, ]+): (.*(?:\n        .*)*)", re.MULTILINE)


def _signature(name, thing):
    parameters = [each for each in inspect.signature(thing).parameters.values() if each.name not in ("self", "cls")]
    required = [each.name for each in parameters if each.default is each.empty and each.kind < each.VAR_POSITIONAL]
    return f"`{name}({', '.join(required + ['...'] * (len(required) < len(parameters)))})`"


def _described(thing):
    """Its docstring, with examples as code, and options or attributes as a table."""
    text = inspect.cleandoc(thing.__doc__ or "")
    if inspect.isclass(thing) and "Options:" in (thing.__init__.__doc__ or ""):
        text += "\n\nOptions:" + thing.__init__.__doc__.partition("Options:")[2]
    parts = re.split(r"(?m)^(Options|Attributes):\n", text)
    yield re.sub(r"(?m)^>>> .*(\n.+)*", r"```text\n\g<0>\n```", parts[0]).strip()
    for kind, entries in zip(parts[1::2], parts[2::2], strict=True):
        parameters = inspect.signature(thing).parameters if kind == "Options" else {}
        rows = [f"| {kind[:-1]} | Meaning |", "|---|---|"]
        for name, about in ENTRY.findall(entries):
            default = getattr(parameters.get(name), "default", None)
            value = "" if default in (None, (), inspect.Parameter.empty) else f"={default!r}"
            rows.append(f"| `{name}{value}` | {' '.join(about.split())} |")
        yield "\n".join(rows)


def _members(cls):
    for name, member in vars(cls).items():
        is_shown = isinstance(member, property | cached_property) or inspect.isfunction(member)
        if is_shown and member.__doc__ and not name.startswith("_"):
            summary = " ".join(member.__doc__.partition("\n\n")[0].split())
            yield f"- {_signature(name, member) if inspect.isfunction(member) else f'`{name}`'}: {summary}"


def page():
    things = {name: getattr(lazy, name) for name in lazy.__all__ if not name.endswith("Options")}
    parts = ["# API reference", "`docs/make_api.py` makes this page from the docstrings, which `help()` shows too."]
    for title, is_kind in (("Functions", inspect.isfunction), ("Classes", inspect.isclass)):
        parts.append(f"## {title}")
        for name, thing in (each for each in things.items() if is_kind(each[1])):
            parts += [
                f"### {_signature(name, thing) if inspect.isfunction(thing) else f'`{name}`'}",
                *_described(thing),
            ]
            parts += ["\n".join(_members(thing))] if inspect.isclass(thing) else []
    classes = ", ".join(f"`{name}`" for name in lazy.__all__ if name.endswith("Options"))
    parts += ["## Classes of options", f"A `ViewBuilder` lists those that it takes: {classes}."]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
