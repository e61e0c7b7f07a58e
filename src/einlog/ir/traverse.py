"""Walking and rewriting nodes, whatever their kind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, cast

from einlog.ir.axes import Axis
from einlog.ir.expressions import FromEnd, Held, Literal, Number, Read, TensorID
from einlog.ir.nodes import Choose, Clause, Dropout, Fixpoint, Node, Operation, Step
from einlog.ir.semirings import Semiring

T = TypeVar("T")


@cache
def _children(kind: type) -> tuple[str, ...]:
    if not is_dataclass(kind) or kind in (Axis, Semiring, Literal, Number):
        return ()
    return tuple(field.name for field in fields(kind) if field.name not in ("span", "label"))


def children(part: Any) -> Sequence[Any]:
    """The parts directly inside a frozen dataclass or a tuple."""
    kind: type = type(part)
    return part if kind is tuple else [getattr(part, name) for name in _children(kind)]


def walk(root: object) -> Iterator[Any]:
    """Every part of a tree of frozen dataclasses and tuples, parents first, left to right."""
    pending = [root]
    while pending:
        part = pending.pop()
        if type(part) is tuple:
            pending += reversed(part)
        else:
            yield part
            kind: type = type(part)
            pending += [getattr(part, name) for name in reversed(_children(kind))]


def rewrite(root: T, change: Callable[[Any], Any]) -> T:
    """Rebuild such a tree from its leaves up, passing each part through `change`."""
    kind: type = type(root)
    if kind is tuple:
        return cast("T", tuple([rewrite(part, change) for part in children(root)]))
    return cast("T", change(map_children(root, lambda part: rewrite(part, change))))


def map_children(root: T, change: Callable[[Any], Any]) -> T:
    """A copy with each direct part changed."""
    kind: type = type(root)
    if kind is tuple:
        return cast("T", tuple(map(change, children(root))))
    if not (names := _children(kind)):
        return root
    located = {name: getattr(root, name) for name in ("span", "label") if hasattr(root, name)}
    return cast("T", kind(**{name: change(getattr(root, name)) for name in names}, **located))


def rename_tensors(root: T, names: Mapping[TensorID, TensorID]) -> T:
    """Point references to some tensors at others."""

    def change(part: Any) -> Any:
        match part:
            case Read(tensor, terms) if tensor in names:
                return Read(names[tensor], terms)
            case Held(tensor) if tensor in names:
                return Held(names[tensor])
            case FromEnd(offset, tensor) if tensor in names:
                return FromEnd(offset, names[tensor])
        return part

    return rewrite(root, change) if any(tensor in names for tensor in references(root)) else root


def rename_axes(root: T, names: Mapping[Axis, Axis]) -> T:
    return rewrite(root, lambda part: names.get(part, part) if type(part) is Axis else part)


def references(root: object) -> tuple[TensorID, ...]:
    """The distinct tensors that anything in the tree refers to."""
    return tuple(dict.fromkeys(part.tensor for part in walk(root) if type(part) in (Read, Held, FromEnd)))


def results_of(node: Node) -> tuple[TensorID, ...]:
    return (node.result,) if isinstance(node, Operation) else tuple(member.result for member in node.members)


def defined_in(clause: Clause) -> set[TensorID]:
    """The tensors that exist only while a clause runs."""
    return {recall.tensor for recall in clause.recalls} | {id for node in clause.nodes for id in results_of(node)}


def inputs_of(node: Node) -> tuple[TensorID, ...]:
    """The tensors that must exist before a node runs."""
    if isinstance(node, Operation):
        return references(node)
    inside = set().union(*map(defined_in, node.clauses))
    if isinstance(node, Step):
        inside |= {schedule.counter for schedule in node.schedules}
    return tuple(tensor for tensor in references(node) if tensor not in inside)


def all_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes, with those inside loops."""
    for node in nodes:
        yield node
        if isinstance(node, Fixpoint | Step):
            for clause in node.clauses:
                yield from all_nodes(clause.nodes)


def is_random(node: Node) -> bool:
    return any(
        isinstance(inner, Dropout) or (isinstance(inner, Choose) and inner.function == "sample")
        for inner in all_nodes([node])
    )
