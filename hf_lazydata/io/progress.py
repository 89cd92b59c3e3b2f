"""Progress bars, which follow the settings of `datasets`."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from datasets.utils import tqdm

Advance = Callable[[int], None]


@contextmanager
def progress_bar(description: str, total: int | None, unit: str, delay: float = 0) -> Iterator[Advance]:
    if multiprocessing.get_start_method(allow_none=True) is None:
        tqdm.get_lock()  # making it fixes the start method, after which the user could no longer choose one
        multiprocessing.set_start_method(None, force=True)
    lock = threading.Lock()
    with tqdm(desc=description, total=total, unit=unit, unit_scale=True, delay=delay) as bar:

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
