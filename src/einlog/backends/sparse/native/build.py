"""Compiles the kernels, which importing this module does, and links them into one object file.

Run as a program, it writes that to standard output.
"""

from __future__ import annotations

import sys
from typing import Any

import llvmlite.binding as llvm

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.columns import load, spread, unpack
from einlog.backends.sparse.native.distances import relax
from einlog.backends.sparse.native.graphs import group, rank
from einlog.backends.sparse.native.heaps import release
from einlog.backends.sparse.native.joins import end_phase, run_phase, run_rounds
from einlog.backends.sparse.native.library import ENTRY, host, sealed
from einlog.backends.sparse.native.machine import kernel
from einlog.backends.sparse.native.sweeps import sweep
from einlog.backends.sparse.native.tries import seal


@kernel
def _dispatch(operation: int, a: int, b: int, c: int, d: int, e: int) -> int:
    if operation == L.LOAD:
        return load(a, b, c, d)
    if operation == L.SEAL:
        return seal(a, b)
    if operation == L.RUN_PHASE:
        return run_phase(a, b)
    if operation == L.END_PHASE:
        return end_phase(a, b)
    if operation == L.RUN_ROUNDS:
        return run_rounds(a, b, c, d)
    if operation == L.UNPACK:
        return unpack(a, b, c, d, e)
    if operation == L.RELEASE:
        return release(a, b)
    if operation == L.GROUP:
        return group(a, b, c, d, e)
    if operation == L.RANK:
        return rank(a, b, c, d, e)
    if operation == L.SWEEP:
        return sweep(a, b, c)
    if operation == L.SPREAD:
        return spread(a, b, c)
    return relax(a, b, c)


def object_code() -> bytes:
    """The kernels as an object file that exports one C function: an operation and five words, to a word."""
    compiled: Any = _dispatch
    [result] = compiled.overloads.values()
    machine, _ = host()
    # Numba's own calling convention returns a status, and the result through its first argument.
    parameters = ", ".join(f"i64 %a{index}" for index in range(6))
    wrapper = f"""
        declare i32 @"{result.fndesc.llvm_func_name}"(i64*, i8**, i64, i64, i64, i64, i64, i64)
        define i64 @{ENTRY}({parameters}) {{
            %result = alloca i64
            %fault = alloca i8*
            call i32 @"{result.fndesc.llvm_func_name}"(i64* %result, i8** %fault, {parameters})
            %value = load i64, i64* %result
            ret i64 %value
        }}"""
    module = llvm.parse_assembly(result.library.get_llvm_str())
    module.link_in(llvm.parse_assembly(wrapper))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    code: bytes = machine.emit_object(module)
    return code


if __name__ == "__main__":
    sys.stdout.buffer.write(sealed(object_code()))
