"""Compiles the kernels with numba, caches them, and writes them to stdout after their digest."""

import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.extending import register_jitable

from dbautoml.scoring.calendar import date_part
from dbautoml.scoring.native import kernels, library
from dbautoml.scoring.native.lowering import ENTRY, WORD, pointer_type

# With no reference counts and no exceptions, the code needs nothing of numba or Python to run.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_C_LIBRARY = frozenset({"exp", "log", "floor", "sqrt", "memset", "memcpy", "memmove"})
_SCALARS = {int: numba.int64, float: numba.float64}


def compile_kernels() -> bytes:
    functions = list(_functions())
    for helper in [date_part, *(f for f in functions if f.__name__.startswith("_"))]:
        register_jitable(forceinline=True, **_OPTIONS)(helper)
    public = [function for function in functions if not function.__name__.startswith("_")]
    machine = library.target_machine()
    module = llvm.parse_assembly("")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for kernel in public:
        module.link_in(_compile(kernel))
    entries = {library.symbol(kernel) for kernel in public}
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in entries:
            value.linkage = "internal"
    _optimise(module, machine)
    _require_self_contained(module)
    return bytes(machine.emit_object(module))


def _functions() -> Iterator[Callable[..., Any]]:
    for module in kernels.MODULES:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                yield function


def _compile(kernel: Callable[..., Any]) -> Any:
    """The kernel, behind an entry point that unpacks its arguments from a list of words."""
    parameters = library.parameters(kernel)
    kinds = [_SCALARS.get(kind) or pointer_type(kind) for kind in parameters.values()]
    compiled = numba.cfunc(numba.void(*kinds), forceinline=True, **_OPTIONS)(kernel)

    wrapper = ir.Module()
    entry = ir.Function(wrapper, ENTRY, library.symbol(kernel))
    builder = ir.IRBuilder(entry.append_basic_block())
    *tile, words = entry.args
    arguments = [
        value for name, value in zip(library.TILED, tile, strict=True) if name in parameters
    ]
    for position, kind in enumerate(list(parameters.values())[len(arguments) :]):
        word = builder.load(builder.gep(words, [WORD(position)]))
        if kind is float:
            word = builder.bitcast(word, ir.DoubleType())
        arguments.append(word if kind in _SCALARS else builder.inttoptr(word, WORD.as_pointer()))
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(ir.Function(wrapper, signature, compiled.native_name), arguments)
    builder.ret_void()

    module = llvm.parse_assembly(compiled.inspect_llvm())
    wrapper.triple, wrapper.data_layout = module.triple, module.data_layout
    module.link_in(llvm.parse_assembly(str(wrapper)))
    return module


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The kernels spell out their own vectors.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)


def _require_self_contained(module: Any) -> None:
    """LLVM's loader ends the process at a symbol that it cannot find."""
    needed = {v.name for v in (*module.functions, *module.global_variables) if v.is_declaration}
    if foreign := {name for name in needed - _C_LIBRARY if not name.startswith("llvm.")}:
        raise RuntimeError(f"The kernels need {', '.join(sorted(foreign))}")


if __name__ == "__main__":
    library.store(code := compile_kernels())
    sys.stdout.buffer.write(library.SOURCE_DIGEST + code)
