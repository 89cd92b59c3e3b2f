"""Running kernels. Numba compiles them once, in another process; here only their object code is loaded.

Importing Numba and reading its own cache would take half a second, which is longer than a small corpus does.
A call goes through ctypes, and so runs without the GIL.
"""

import ctypes
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.utf8 import Bytes
from hf_lazydata.errors import ReleaseError, shown
from hf_lazydata.io import locks
from hf_lazydata.io.kept import kept_at, recalled

CHECKS_BOUNDS = "HF_LAZYDATA_CHECK_BOUNDS"  # an environment variable, for tests

_loaded: dict[str, "Kernels"] = {}
_started: dict[str, subprocess.Popen[bytes]] = {}
_lock = threading.Lock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_started.clear)


class Compiled(msgspec.Struct):
    code: bytes
    entries: dict[str, tuple[str, str]]  # each kernel's symbol, and the types that it takes


def flattened(values: Iterable[Any]) -> tuple[list[int], str]:
    """Arguments as Numba's functions take them from each other, and their types."""
    words: list[int] = []
    kinds = ""
    for value in values:
        if isinstance(value, tuple):
            more, kind = flattened(value)
        elif isinstance(value, np.ndarray):
            # No owner and no parent; the count and size of the items; the data, the shape and the strides.
            more = [0, 0, len(value), value.itemsize, value.ctypes.data, len(value), value.itemsize]
            kind = value.dtype.str if value.ndim == 1 and value.flags.c_contiguous else "?"
        else:
            more, kind = [int(value)], "n"
        words, kinds = words + more, kinds + kind
    return words, kinds


@cache
def _host() -> tuple[str, str, str]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = ""
    with suppress(RuntimeError):  # not every system tells
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def machine() -> Any:
    import llvmlite.binding as llvm

    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, 3, codemodel="jitdefault", jit=True)


class Kernels:
    def __init__(self, data: Bytes) -> None:
        import llvmlite.binding as llvm

        compiled = msgspec.msgpack.decode(data, type=Compiled)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(compiled.code))
        self._engine.finalize_object()
        self._entries = {
            name: (ctypes.CFUNCTYPE(ctypes.c_int32)(self._engine.get_function_address(symbol)), kinds)
            for name, (symbol, kinds) in compiled.entries.items()
        }

    def __call__(self, name: str, *arguments: Any) -> int:
        (function, expected), (words, kinds) = self._entries[name], flattened(arguments)
        if kinds != expected:
            raise TypeError(f"The kernel {name} takes {expected}, not {kinds}.")
        result, error = ctypes.c_int64(), ctypes.c_void_p()
        if function(ctypes.byref(result), ctypes.byref(error), *map(ctypes.c_int64, words)):
            raise IndexError(f"The kernel {name} went out of bounds.")
        return result.value


@cache
def source_key(folder: Path) -> str:
    return key_of([Hash(file.read_bytes()).hexdigest() for file in sorted(folder.glob("*.py"))])


def _command(module: str, key: str) -> dict[str, Any]:
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "HF_ASSETS_CACHE": str(kept_at(key).parent.parent)}
    arguments = [sys.executable, "-P", "-m", "hf_lazydata.kernels.compiler", module, key]
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    return {"args": arguments, "env": settings | environment, "stdin": subprocess.DEVNULL}


def _compiled(module: str, key: str) -> Bytes:
    if started := _started.get(key):
        started.wait()
    with ExitStack() as stack:
        with suppress(OSError):  # of many ranks, one compiles
            kept_at(key).parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locks.acquire(kept_at(f"{key}.lock")))
        if (data := recalled(key)) is not None:
            return data
        if (done := subprocess.run(**_command(module, key), capture_output=True)).returncode:
            cause = shown(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            raise ReleaseError(f"Numba cannot compile here ({cause}). Install a release of it that suits your NumPy.")
        return bytes(done.stdout)


def kernels(module: str, *, wait: bool = True) -> Kernels | None:
    """Those that a module of this package exports. Without `wait`, None if they have to be compiled, which is begun."""
    key = key_of(module, source_key(Path(__file__).parent), _host(), CHECKS_BOUNDS in os.environ)
    with _lock:
        if key not in _loaded:
            if (data := recalled(key) or (_compiled(module, key) if wait else None)) is None:
                if key not in _started:
                    quiet: dict[str, Any] = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
                    _started[key] = subprocess.Popen(**_command(module, key), **quiet)
                return None
            _loaded[key] = Kernels(data)
        return _loaded[key]
