"""Progress bars, which follow the settings of `datasets`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from datasets.utils import tqdm

Advance = Callable[[int], None]


@contextmanager
def progress_bar(description: str, total: int | None, unit: str, delay: float = 0) -> Iterator[Advance]:
    lock = threading.Lock()
    with tqdm(desc=description, total=total, unit=unit, unit_scale=True, delay=delay) as bar:

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
