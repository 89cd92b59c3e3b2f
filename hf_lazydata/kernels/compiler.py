"""Compiles a module's kernels to object code. `native` runs this in a process of its own, and keeps the result."""

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import msgspec
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hf_lazydata.io.kept import kept
from hf_lazydata.kernels import types
from hf_lazydata.kernels.native import CHECKS_BOUNDS, Compiled, flattened, machine

Function = TypeVar("Function", bound=Callable[..., Any])
# With no allocation and no wrapper, the code needs nothing of Numba to run.
OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
DTYPES = {"U8": np.uint8, "I32": np.int32, "I64": np.int64, "F64": np.float64}
FROM_LIBC = ("memcpy", "memmove", "memset")
I8, I32, I64 = map(ir.IntType, (8, 32, 64))


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(**OPTIONS, boundscheck=CHECKS_BOUNDS in os.environ)(function))


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(**OPTIONS, boundscheck=CHECKS_BOUNDS in os.environ, forceinline=True)(function))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, size: int) -> Any:
    """To `size` bytes at an index of an array, aligned or not."""
    array, index = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
    if context.enable_boundscheck:
        items = max(1, size * 8 // signature.args[0].dtype.bitwidth)
        for each in (index, builder.add(index, I64(items - 1))):
            cgutils.do_boundscheck(context, builder, each, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


def _loading(size: int) -> Callable[[Any, Any], int]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.IntType(8 * size)
        value = builder.load(_pointer(context, builder, signature, arguments, kind, size), align=1)
        return value if size == 8 else builder.zext(value, I64)

    return cast(Any, intrinsic(lambda _, array, index: (numba.int64(array, numba.int64), build)))  # type: ignore[no-any-return]


def _storing(size: int) -> Callable[[Any, Any, Any], None]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.IntType(8 * size)
        value = arguments[2] if size == 8 else builder.trunc(arguments[2], kind)
        builder.store(value, _pointer(context, builder, signature, arguments, kind, size), align=1)

    typed = intrinsic(lambda _, array, index, value: (numba.void(array, numba.int64, numba.int64), build))
    return cast(Any, typed)  # type: ignore[no-any-return]


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pointer = _pointer(context, builder, signature, arguments, I8, 1)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), [pointer, *map(I32, (0, 3, 1))]
    )


# So many bytes at an index as a little-endian integer. Unlike indexing, these do not look out for negative indices.
load1, load2, load4, load8 = map(_loading, (1, 2, 4, 8))
store4, store8 = map(_storing, (4, 8))
prefetch: Callable[[Any, Any], None] = intrinsic(lambda _, array, index: (numba.void(array, numba.int64), _prefetch))


def _example(annotation: Any) -> Any:
    if annotation is int:
        return 0
    if hasattr(annotation, "_fields"):
        return annotation(*map(_example, annotation.__annotations__.values()))
    return np.empty(0, next(kind for name, kind in DTYPES.items() if annotation == getattr(types, name)))


def compiled(module_name: str) -> bytes:
    module, linked, entries = importlib.import_module(f"hf_lazydata.kernels.{module_name}"), llvm.parse_assembly(""), {}
    for function in module.EXPORTED:
        examples = [_example(each) for name, each in function.py_func.__annotations__.items() if name != "return"]
        function.compile(numba.int64(*(signature := tuple(map(numba.typeof, examples)))))
        code = llvm.parse_assembly(function.inspect_llvm(signature))
        symbol = function.overloads[signature].fndesc.llvm_func_name
        for each in code.functions:
            if not each.is_declaration and each.name != symbol:
                each.linkage = "internal"
            elif each.is_declaration and not each.name.startswith(("llvm.", *FROM_LIBC)):
                raise ImportError(f"the kernel {function.__name__} needs {each.name}")
        for each in code.global_variables:
            each.linkage = "internal"
        entries[function.__name__] = symbol, flattened(examples)[1]
        linked.link_in(code)
    return msgspec.msgpack.encode(Compiled(machine().emit_object(linked), entries))


if __name__ == "__main__":
    sys.stdout.buffer.write(kept(sys.argv[2], lambda: compiled(sys.argv[1])))
