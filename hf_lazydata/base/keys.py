"""The one hash behind keys and checksums: 128-bit XXH3, in hex."""

import uuid
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import msgspec
import xxhash

from hf_lazydata.base.releases import Hasher
from hf_lazydata.errors import log, shown

Hash = xxhash.xxh3_128


# No dataclass is among these: its field names would be hashed, and renaming one would orphan what users have stored.
Key: TypeAlias = "str | int | float | bool | Sequence[Key] | Mapping[str, Key] | msgspec.Raw | None"


def key_of(*parts: Key) -> str:
    return Hash(msgspec.json.encode(parts, order="deterministic")).hexdigest()


def named(**values: Key) -> Key:
    """Settings as a part of a key. Their names and their order count, whereas a dict's entries are sorted."""
    return msgspec.Raw(msgspec.json.encode(values))


def revised_key(revision: int, *parts: Key) -> str:
    """A key that also stands for our own logic, whose `revision` is raised when a fix changes the result."""
    return key_of(*parts, *([f"revision {revision}"] if revision > 1 else []))


def fresh_key(what: str, why: object) -> str:
    """A key that is never found in the cache, for something whose identity cannot be told."""
    log.warning(
        f"hf_lazydata cannot tell whether {shown(what)} has changed ({shown(why)}), so it builds anew each time."
    )
    return uuid.uuid4().hex


def value_key(value: object, what: str) -> str:
    """A hash of any value, by its pickle. `what` names it in the warning if it has none."""
    try:
        return str(Hasher.hash(value))
    except Exception as error:
        return fresh_key(what, f"{type(error).__name__}: {error}"[:200])
