"""JSON whose records span lines, read one at a time: an array, objects in a row, or an array inside an object."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hf_lazydata.sources import streams
from hf_lazydata.sources.columns import BadRecord, cut_off, listed
from hf_lazydata.sources.formats import DECODER
from hf_lazydata.sources.json_lines import broken
from hf_lazydata.sources.scan import Batch, Scan

SPACE = re.compile(r"[ \t\r\n]*")
AFTER_ITEM = re.compile(r"[ \t\r\n]*([,\]])")
AFTER_OBJECT = re.compile(r"[ \t\r\n]*(\{|$)")
STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]', re.DOTALL)


def starts_array(data: bytes) -> bool:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"[")


class _Items:
    def __init__(self, scan: Scan, blocks: Iterator[bytes]) -> None:
        self._source = scan
        self._blocks = streams.decoded(blocks, "utf-8")
        self._text, self._at, self.line = "", 0, 1
        self.cut_off = False
        self._closer = "]" if self.peek() == "[" else "}"

    def _more(self) -> bool:
        """At least double what is unread, so that a long item is parsed only a few times."""
        parts = [self._text[self._at :]]
        self._source.check_size(self.line, len(parts[0]))
        try:
            while sum(map(len, parts[1:])) <= len(parts[0]):
                parts.append(next(self._blocks))
        except StopIteration:
            pass
        except EOFError:
            self.cut_off = True
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._move(SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def take(self) -> str:
        character = self.peek()
        self._at += len(character)
        return character

    def item(self) -> object:
        """Raises EOFError where the text ends early, and ValueError where it is not JSON."""
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
                length = end - self._at
                if end < len(self._text) - 32 or not self._more():  # a number may go on in the next block
                    self._move(self._at + length)
                    return value
            except json.JSONDecodeError as error:
                if not error.msg.startswith("Unterminated") and error.pos < len(self._text) - 32:
                    raise
                if not self._more():
                    raise error if self._text.rstrip().endswith(self._closer) else EOFError from None

    def pass_over(self, column: str, *, in_array: bool) -> bool:
        """Move past a broken record, if its brackets and quotes show beyond doubt where it ends."""
        self._more()
        depth = 0
        for token in STRUCTURE.finditer(self._text):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                alone = self._text.count(json.dumps(column), 0, token.end()) <= 1
                follows = (AFTER_ITEM if in_array else AFTER_OBJECT).match(self._text, token.end())
                if not (alone and self._text.startswith("{") and follows):
                    return False
                self._move(token.end())
                return True
        return False


def _record(scan: Scan, items: _Items, label: str) -> Iterator[tuple[int, list[Any]]]:
    """The next value, or nothing if it is skipped. `label` names an item of an array."""
    items.peek()
    line = items.line
    try:
        value = items.item()
        yield (
            line,
            [value] if label and isinstance(value, str) and scan.wanted.only_text else scan.wanted.values_in(value),
        )
    except BadRecord as problem:
        scan.bad(line, BadRecord(f"{label}{problem.cause}", problem.remedy, problem.kind))
    except (ValueError, RecursionError) as error:
        fault = scan.invalid_text() if items.peek() == "\0" else BadRecord(f"{label}{broken(error).cause}")
        if scan.options.skips and not items.pass_over(scan.wanted.names[0], in_array=bool(label)):
            raise scan.error(line, fault, "; it cannot be skipped, as its end is unclear") from None
        scan.bad(line, fault)


def _fault(scan: Scan, items: _Items, found: str, cause: str) -> Exception:
    return scan.error(items.line, BadRecord(cause, "Fix the file")) if found else EOFError()


def _in_array(scan: Scan, items: _Items) -> Iterator[tuple[int, list[Any]]]:
    items.take()
    after, number = items.take() if items.peek() == "]" else ",", 0
    while after == ",":
        yield from _record(scan, items, f"in item {(number := number + 1)}, ")
        after = items.take()
    if after != "]":
        raise _fault(scan, items, after, f"a comma is missing after item {number}")


def _in_columns(scan: Scan, line: int, value: object) -> Iterator[tuple[int, list[Any]]]:
    """As in datasets, the field may hold a list for each column."""
    lists = list(value.values()) if isinstance(value, dict) else []
    if not isinstance(value, dict) or not all(isinstance(each, list) and len(each) == len(lists[0]) for each in lists):
        raise BadRecord(f"{scan.options.field!r} holds no list of records", "Name the key that does with field=")
    return ((line, scan.wanted.values_in(dict(zip(value, row, strict=True)))) for row in zip(*lists, strict=True))


def _in_field(scan: Scan, items: _Items) -> Iterator[tuple[int, list[Any]]]:
    """Of one object. Its other values are parsed and dropped."""
    keys, line = [], items.line
    try:
        if items.take() != "{":
            raise BadRecord("the file holds no object to look into", "Leave field= out")
        while items.peek() != "}":
            keys.append(str(items.item()))
            if (colon := items.take()) != ":":
                raise _fault(scan, items, colon, f"a colon is missing after {keys[-1][:60]!r}")
            if keys[-1] != scan.options.field:
                _ = items.peek(), items.item()
            else:
                yield from (
                    _in_array(scan, items) if items.peek() == "[" else _in_columns(scan, items.line, items.item())
                )
            if items.peek() == ",":
                items.take()
        items.take()
        if scan.options.field not in keys:
            raise BadRecord(f"there is no field {scan.options.field!r} (fields: {listed(keys)})", "Check field=")
    except BadRecord as problem:
        raise scan.error(line, problem) from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise scan.error(items.line, broken(error)) from None


def _records(scan: Scan, blocks: Iterator[bytes]) -> Iterator[tuple[int, list[Any]]]:
    items = _Items(scan, blocks)
    try:
        if items.peek() == "[" and not scan.options.field:
            yield from _in_array(scan, items)
            if items.peek():
                raise _fault(scan, items, "more", "more follows the array's end")
        while items.peek():
            yield from _in_field(scan, items) if scan.options.field else _record(scan, items, "")
        if items.cut_off:
            raise EOFError
    except EOFError:
        scan.bad(items.line, cut_off())


def read(scan: Scan, blocks: Iterator[bytes]) -> Iterator[Batch]:
    return scan.batches(_records(scan, blocks))
