"""Finding runs of instructions that PyTorch does in one kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from einlog.backends.base import Fusion, Shortcut
from einlog.backends.dense.attention import match_attention
from einlog.backends.dense.convolution import match_convolution
from einlog.data.tensors import Tensor
from einlog.ir.instructions import Instruction, OpCode, Program
from einlog.ir.nodes import Einsum, Operation
from einlog.ir.semirings import SUM_PRODUCT
from einlog.kernels.context import Context, Registers


def fuse(program: Program) -> list[Instruction | Fusion]:
    """A fusion takes its last member's place. Its other members are read by nothing else, so they can wait for it."""
    uses = Counter(argument for part in program if part.opcode is not OpCode.FREE for argument in part.arguments)
    freed = {argument for part in program if part.opcode is OpCode.FREE for argument in part.arguments}
    private = {
        part.node.result: part.node
        for part in program
        if isinstance(part.node, Operation)
        and part.backend == "dense"
        and uses[part.node.result] == 1
        and part.node.result in freed
    }
    result: list[Instruction | Fusion] = []
    absorbed: set[int] = set()
    for part in program:
        if part.opcode is OpCode.FREE and absorbed:
            part = replace(part, arguments=tuple(a for a in part.arguments if a not in absorbed))
        result.append(part)
        node = part.node if part.backend == "dense" else None
        if not isinstance(node, Einsum) or node.semiring != SUM_PRODUCT or len(node.operands) != 2 or node.computed:
            continue
        for operands in (node.operands, node.operands[::-1]):
            found = match_attention(node, *operands, private) or match_convolution(node, *operands, private)
            if found:
                kernel, inner = found
                members = {node.result, *inner}
                absorbed.update(inner)
                first = next(n for n, p in enumerate(result) if isinstance(p, Instruction) and p.result in members)
                result[first:] = _gathered(result[first:], members, kernel)
                private = {tensor: other for tensor, other in private.items() if tensor not in members}
                break
    return result


def _gathered(parts: Sequence[Instruction | Fusion], members: set[int], kernel: Shortcut) -> list[Instruction | Fusion]:
    """The other instructions, then the fusion, then the releases that had to wait for it."""
    own = [part for part in parts if isinstance(part, Instruction) and part.result in members]
    needed = {argument for part in own for argument in part.arguments} - members
    others: list[Instruction | Fusion] = []
    waiting: list[int] = []
    for part in parts:
        if isinstance(part, Instruction) and part.opcode is OpCode.FREE:
            waiting += [argument for argument in part.arguments if argument in needed]
            others.append(replace(part, arguments=tuple(set(part.arguments) - needed - members)))
        elif not any(part is member for member in own):
            others.append(part)

    def shortcut(registers: Registers, context: Context) -> Tensor | None:
        return kernel(registers, context) if context.arrays.name == "torch" else None

    return [*others, Fusion(shortcut, Program(tuple(own))), Instruction(OpCode.FREE, arguments=tuple(waiting))]
