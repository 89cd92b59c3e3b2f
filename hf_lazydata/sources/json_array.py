"""A JSON array of records or of strings, read an item at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hf_lazydata.sources import streams
from hf_lazydata.sources.columns import BadRecord, cut_off
from hf_lazydata.sources.json_lines import broken
from hf_lazydata.sources.scan import Batch, Scan

SPACE = re.compile(r"[ \t\r\n]*")
AFTER_ITEM = re.compile(r"[ \t\r\n]*([,\]])")
STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]', re.DOTALL)
DECODER = json.JSONDecoder()


def starts_array(data: bytes) -> bool:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"[")


class _Items:
    def __init__(self, scan: Scan, blocks: Iterator[bytes]) -> None:
        self._source = scan
        self._blocks = streams.decoded(blocks, "utf-8")
        self._text, self._at, self.line = "", 0, 1
        self.cut_off = False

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
                    raise error if self._text.rstrip().endswith("]") else EOFError from None

    def pass_over(self, column: str) -> bool:
        """Move past a broken record, if its brackets and quotes show beyond doubt where it ends."""
        self._more()
        depth = 0
        for token in STRUCTURE.finditer(self._text):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                alone = self._text.count(json.dumps(column), 0, token.end()) <= 1
                if not (alone and self._text.startswith("{") and AFTER_ITEM.match(self._text, token.end())):
                    return False
                self._move(token.end())
                return True
        return False


def _records(scan: Scan, blocks: Iterator[bytes]) -> Iterator[tuple[int, list[Any]]]:
    items, column = _Items(scan, blocks), scan.wanted.names[0]
    items.take()
    after, number = items.take() if items.peek() == "]" else ",", 0
    while after == ",":
        items.peek()
        line, number = items.line, number + 1
        try:
            value = items.item()
            yield line, [value] if isinstance(value, str) and scan.wanted.only_text else scan.wanted.values_in(value)
        except BadRecord as problem:
            scan.bad(line, BadRecord(f"in item {number}, {problem.cause}", problem.remedy, problem.kind))
        except EOFError:
            return scan.bad(line, cut_off())
        except (ValueError, RecursionError) as error:
            fault = BadRecord(f"in item {number}, {broken(error).cause}")
            fault = scan.invalid_text() if items.peek() == "\0" else fault
            if scan.options.skips and not items.pass_over(column):
                raise scan.error(line, fault, "; it cannot be skipped, as its end is unclear") from None
            scan.bad(line, fault)
        after = items.take()
    if not after or (after == "]" and not items.peek() and items.cut_off):
        scan.bad(items.line, cut_off())
    elif after != "]" or items.peek():
        cause = "more follows the array's end" if after == "]" else f"a comma is missing after item {number}"
        raise scan.error(items.line, BadRecord(cause, "Fix the file"))
    return None


def read(scan: Scan, blocks: Iterator[bytes]) -> Iterator[Batch]:
    return scan.batches(_records(scan, blocks))
