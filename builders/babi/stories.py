"""The bAbI files, from their folder or archive, as stories."""

import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import hf_lazydata as lazy

BLANK = "-"
FILE_NAME = re.compile(r"qa(\d+)_(?:.*_)?(train|valid|test)\.txt", re.IGNORECASE)
LINE = re.compile(r"\s*(\d+) +(\S[^\t]*)(?:\t([^\t]*)(?:\t.*)?)?")


class TaskFile(NamedTuple):
    task: int
    set_type: str
    split: str


@dataclass
class Story:
    task: int
    x: list[str] = field(default_factory=list)
    y: list[str] = field(default_factory=list)
    mask: list[bool] = field(default_factory=list)

    def add(self, words: list[str], answers: list[str]) -> None:
        self.x += words + [BLANK] * len(answers)
        self.y += [BLANK] * len(words) + answers
        self.mask += [False] * len(words) + [True] * len(answers)


def _task_file(path: str) -> TaskFile | None:
    parts = PurePosixPath(path)
    match = FILE_NAME.fullmatch(parts.name)
    return TaskFile(int(match[1]), parts.parent.name, match[2].lower()) if match else None


def read_files(source: str, set_types: list[str]) -> dict[TaskFile, tuple[str, bytes]]:
    """The name and the contents of each task file of the given set types. Nothing is unpacked to disk."""
    found: list[tuple[TaskFile, str, bytes]] = []
    others = set()

    def wanted(path: str) -> TaskFile | None:
        if file := _task_file(path):
            others.add(file.set_type)
        return file if file and file.set_type in set_types else None

    if os.path.isdir(source):
        paths = sorted(Path(source).rglob("*"))
        found = [(file, str(path), path.read_bytes()) for path in paths if (file := wanted(path.as_posix()))]
    else:
        try:
            with tarfile.open(source) as archive:
                for member in archive:
                    if member.isfile() and (file := wanted(member.name)) and (data := archive.extractfile(member)):
                        found.append((file, f"{source}: {member.name}", data.read()))
        except (OSError, EOFError, tarfile.TarError) as error:
            raise lazy.InputError(f"{source!r} is neither a folder nor a whole tar archive ({error}).") from error
    if missing := set(set_types) - others:
        raise lazy.InputError(f"{source!r} has no set type {sorted(missing)}, only {sorted(others)}. Check set_type=.")
    files: dict[TaskFile, tuple[str, bytes]] = {}
    for file, name, contents in found:
        if files.setdefault(file, (name, contents))[0] != name:
            raise lazy.InputError(f"{name!r} and {files[file][0]!r} are the same task. Point data_dir at one copy.")
    return files


def stories(task: int, name: str, data: bytes) -> Iterator[Story]:
    story = Story(task)
    for number, raw in enumerate(data.splitlines(), 1):
        try:
            line = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise lazy.InputError(f"{name!r}, line {number}: a byte is not valid utf-8. Save it as UTF-8.") from None
        if not line.strip():
            continue
        if not (match := LINE.fullmatch(line.rstrip())):
            raise lazy.InputError(f"{name!r}, line {number}: expected a number, a space and a sentence. Fix the line.")
        if int(match[1]) == 1 and story.x:
            yield story
            story = Story(task)
        words = match[2].lower().replace(".", " .").replace("?", " ?").split()
        if words[-1] == "?" and not match[3]:
            raise lazy.InputError(f"{name!r}, line {number}: the question has no answer. Put one after a tab.")
        story.add(words, [answer.strip() for answer in match[3].lower().split(",")] if match[3] else [])
    if story.x:
        yield story
