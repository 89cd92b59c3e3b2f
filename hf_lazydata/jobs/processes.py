"""Calls on worker processes, where a worker's death is an error and never a hang."""

import gc
import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import multiprocess
import multiprocess.connection
from multiprocess.reduction import ForkingPickler

from hf_lazydata.errors import WorkerError
from hf_lazydata.io.progress import Advance
from hf_lazydata.io.service import may_fork

Item = TypeVar("Item")
Result = TypeVar("Result")


class WorkerTraceback(Exception):
    """Shows where in a worker process the exception below was raised."""


def start_method() -> str:
    """The one chosen through `multiprocess`, as datasets has it, or else through `multiprocessing`.

    Making any lock, as a progress bar does, fixes the platform's default as if it had been chosen. So that method
    is no choice, and gives way to the default of `multiprocess`.
    """
    for module in (multiprocess, multiprocessing):
        if (method := module.get_start_method(allow_none=True)) not in (
            None,
            "fork",
            module.get_all_start_methods()[0],
        ):
            return str(method)
    return str(multiprocess.get_start_method()) if may_fork() else "spawn"


def _portable(error: BaseException | None) -> BaseException | None:
    try:
        return ForkingPickler.loads(ForkingPickler.dumps(error))  # type: ignore[no-any-return]
    except Exception:
        return WorkerError(f"{type(error).__name__}: {error}")


def packed_error(error: BaseException) -> tuple[Any, Any, str]:
    return _portable(error), _portable(error.__cause__), "".join(traceback.format_exception(error))


def raise_packed(packed: tuple[Any, Any, str]) -> NoReturn:
    error, cause, trace = packed
    error.__context__ = cause
    (cause or error).__cause__ = WorkerTraceback(f"\n{trace}")
    raise error from cause or error.__cause__


def _exit_with_parent() -> None:
    multiprocess.parent_process().join()
    os._exit(1)


def _serve(function: Callable[[Any, Advance], Any], connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and stops us
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # that library's threads do not survive a fork
    gc.freeze()  # or each collection would walk, and so copy, all that the parent had imported
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while (task := connection.recv()) is not None:
        try:
            connection.send(("result", function(task[0], lambda amount: connection.send(("advance", amount)))))
        except BaseException as error:
            connection.send(("error", packed_error(error)))


def _receive(connection: Any, process: Any, item: object) -> tuple[str, Any]:
    try:
        if connection.poll():
            kind, value = connection.recv()
            return kind, value
    except (EOFError, OSError):
        pass
    process.join()
    code = process.exitcode
    how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
    raise WorkerError(
        f"A worker process {how} during {item}. Finished jobs are kept: run again, with a lower num_proc if memory "
        "ran out. Where workers are spawned, the main script needs an `if __name__ == '__main__':` guard."
    )


def map_in_processes(
    function: Callable[[Item, Advance], Result], items: Sequence[Item], processes: int, advance: Advance
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, as they finish. `function` is sent to each worker once."""
    context = multiprocess.get_context(start_method())
    waiting = deque(items)
    workers: dict[Any, Any] = {}
    busy: dict[Any, Item] = {}

    def assign(connection: Any) -> None:
        if waiting:
            busy[connection] = waiting.popleft()
        with suppress(OSError):  # a dead worker is noticed when its answer is due
            connection.send((busy[connection],) if connection in busy else None)

    try:
        for _ in range(min(processes, len(items))):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(function, theirs), daemon=True)
            process.start()
            theirs.close()
            workers[ours] = process
        for connection in workers:
            assign(connection)
        while busy:
            ready = multiprocess.connection.wait([*busy, *(workers[connection].sentinel for connection in busy)])
            for connection in [each for each in busy if each in ready or workers[each].sentinel in ready]:
                kind, value = _receive(connection, workers[connection], busy[connection])
                if kind == "advance":
                    advance(value)
                elif kind == "result":
                    yield busy.pop(connection), value
                    assign(connection)
                else:
                    raise_packed(value)
    finally:
        for connection, process in workers.items():
            process.kill()
            process.join()
            connection.close()
