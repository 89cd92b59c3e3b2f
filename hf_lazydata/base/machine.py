"""How much of this machine the process may use. In a container that is less than the machine has."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# The caller and the page cache need the rest.
SHARE_FOR_WORKERS = 0.6


def _numbers(*files: Path) -> list[int]:
    """Empty if a file is missing or says "max"."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and all above it, in version 1 or 2. The tightest limit among them holds."""
    try:
        memberships = [line.split(":", 2) for line in OWN_CGROUPS.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, name in memberships:
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (CGROUPS / controllers / each for each in (group, *group.parents))


def cores() -> int:
    """The cores that this process may run on, or its CPU quota if that is less."""
    process = psutil.Process()
    limits = [len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1]
    for group in _groups("cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def memory_budget() -> int:
    """The bytes that all workers together may take."""
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = [limit for group in _groups("memory") for name in names for limit in _numbers(group / name)]
    return int(SHARE_FOR_WORKERS * min([psutil.virtual_memory().total, *limits]))


def workers(bytes_each: int) -> int:
    """One for each core, as far as memory allows."""
    return max(1, min(cores(), memory_budget() // bytes_each))


@cache
def most_mapped_files() -> int:
    """Linux limits a process's mappings. Libraries and the heap need some too."""
    return (_numbers(Path("/proc/sys/vm/max_map_count")) or [65_530])[0] - 4000
