"""That project's two forms of graph, checked and brought to one, and the number of axes of each tensor."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from einlog.diagnostics import DataError

_OPERANDS = {"Einsum": None, "ElemUnary": 1, "ElemBinary": 2, "Reduce": 1}
_MOST_AXES = 30


class Unreadable(DataError):
    pass


@dataclass(frozen=True, slots=True)
class Operation:
    """An einsum has `subscripts`, the last of them its result's. The other kinds have a `function`."""

    kind: str
    inputs: tuple[int, ...]
    result: int
    function: str = ""
    subscripts: tuple[str, ...] = ()
    axes: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Document:
    names: tuple[str, ...]
    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]

    def base(self, tensor: int) -> str:
        return self.names[tensor].partition("[")[0]

    def constant(self, tensor: int) -> float | None:
        """The number that a name such as `const_0.5` stands for."""
        prefix, _, number = self.base(tensor).partition("_")
        try:
            return float(number) if prefix == "const" else None
        except ValueError:
            return None


def _field(holder: object, name: str, kind: Any, items: Any = None) -> Any:
    value: Any = holder.get(name) if isinstance(holder, dict) else None
    if type(value) is not kind or (items and not all(type(item) is items for item in value)):
        words = {str: "string", int: "integer", dict: "object"}
        raise Unreadable(f'"{name}" must be ' + (f"an array of {words[items]}s" if items else f"a JSON {words[kind]}"))
    return tuple(value) if items else value


def read_document(document: dict[str, Any]) -> Document:
    if "tensors" not in document:  # A saved model holds its graph as a string of JSON.
        try:
            document = json.loads(_field(document, "graph", str))
        except ValueError:
            raise Unreadable('its "graph" is not valid JSON') from None
    names, outputs = _field(document, "tensors", list, str), _field(document, "outputs", list, int)
    nodes = _field(document, "nodes", list, dict)
    inputs = [_field(node, "inputs", list, int) for node in nodes]
    if all("op" not in node and "outputs" not in node for node in nodes):
        # Results are the next tensors after the inputs. The list of names may stop before them, or name them too.
        first = len(names) - len(nodes)
        named = all(t < result for result, read in enumerate(inputs, first) for t in read)
        if not (first > 0 and named and all(tensor < len(names) for tensor in outputs)):
            first, names = len(names), names + tuple(f"t{len(names) + place}" for place in range(len(nodes)))
        results = [(first + place,) for place in range(len(nodes))]
    else:
        results = [_field(node, "outputs", list, int) for node in nodes]
    for tensor in (*outputs, *(tensor for group in (*inputs, *results) for tensor in group)):
        if not 0 <= tensor < len(names):
            raise Unreadable(f"there is no tensor number {tensor}")
    if not outputs:
        raise Unreadable("it has no outputs")
    return Document(names, tuple(map(_operation, nodes, inputs, results)), outputs)


def _operation(node: dict[str, Any], inputs: tuple[int, ...], results: tuple[int, ...]) -> Operation:
    tagged = _field(node, "op", dict) if "op" in node else {"Einsum": node}
    if len(tagged) != 1 or (kind := next(iter(tagged))) not in _OPERANDS:
        raise Unreadable(f'an "op" is one of {", ".join(_OPERANDS)}')
    if len(results) != 1 or not inputs or _OPERANDS[kind] not in (None, len(inputs)):
        raise Unreadable(f"a node of the kind {kind} has {len(inputs)} inputs and {len(results)} outputs")
    if kind == "Einsum":
        return Operation(kind, inputs, results[0], subscripts=_subscripts(_field(tagged[kind], "spec", str), inputs))
    axes = _field(tagged[kind], "axes", list, int) if kind == "Reduce" else ()
    if list(axes) != sorted(set(axes)) or min(axes, default=0) < 0:
        raise Unreadable(f"the axes of a reduction must rise from 0, unlike {list(axes)}")
    return Operation(kind, inputs, results[0], _field(tagged[kind], "op", str).lower(), axes=axes)


def _subscripts(spec: str, inputs: tuple[int, ...]) -> tuple[str, ...]:
    match = re.fullmatch(r"([a-zA-Z,]*)->([a-zA-Z]*)", spec.replace(" ", ""))
    if match is None:
        raise Unreadable(f'{spec!r:.60} is no plain einsum, such as "ij,jk->ik"')
    operands, result = match[1].split(","), match[2]
    if len(operands) != len(inputs):
        raise Unreadable(f"{spec!r:.60} has {len(operands)} operands, but its node has {len(inputs)} inputs")
    if len(set(result)) < len(result) or not set(result) <= set(match[1]):
        raise Unreadable(f"each letter of the result of {spec!r:.60} must occur once there, and in an operand")
    return (*operands, result)


def find_ranks(document: Document) -> dict[int, int]:
    """Einsums tell their tensors' ranks, and so do names such as `P[ab]`. The other nodes pass them on."""
    ranks: dict[int, int] = {}
    for operation in document.operations:
        tensors = (*operation.inputs, operation.result)
        ranks |= {tensor: len(letters) for tensor, letters in zip(tensors, operation.subscripts, strict=False)}
    results = {operation.result for operation in document.operations}
    for tensor, name in enumerate(document.names):
        if tensor not in results and document.constant(tensor) is not None:
            ranks[tensor] = 0
        elif tensor not in results and (match := re.fullmatch(r"[^\[]*\[(.*)\]", name)):
            ranks.setdefault(tensor, match[1].count(",") + 1 if "," in match[1] else len(match[1]))
    known = -1
    while known < len(ranks):
        known = len(ranks)
        for operation in (*document.operations, *reversed(document.operations)):
            _pass_on(operation, ranks)
    if max(ranks.values(), default=0) > _MOST_AXES:
        raise Unreadable(f"a tensor has more than {_MOST_AXES} axes")
    return ranks


def _pass_on(operation: Operation, ranks: dict[int, int]) -> None:
    if operation.kind == "Einsum":
        return
    known = [ranks[tensor] for tensor in operation.inputs if tensor in ranks]
    if any(known) or len(known) == len(operation.inputs):  # A scalar goes with any rank.
        ranks.setdefault(operation.result, max(0, max(known) - len(operation.axes)))
    if operation.result in ranks:
        for tensor in operation.inputs:
            ranks.setdefault(tensor, ranks[operation.result] + len(operation.axes))
