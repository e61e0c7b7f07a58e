"""Walking and rewriting nodes, whatever their kind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from operator import attrgetter, is_
from typing import Any, TypeAlias, TypeVar, cast

from einlog.ir.axes import Axis
from einlog.ir.expressions import FromEnd, Held, Literal, Number, Read, TensorID
from einlog.ir.nodes import Choose, Clause, Dropout, Fixpoint, Node, Operation, Step
from einlog.ir.semirings import Semiring

T = TypeVar("T")
_LOCATION = ("span", "label")
_REFERENCES = frozenset((Read, Held, FromEnd))


_Getter: TypeAlias = Callable[[Any], tuple[Any, ...]]


@cache
def _fields(kind: type) -> tuple[str, ...]:
    if not is_dataclass(kind) or kind in (Axis, Semiring, Literal, Number):
        return ()
    return tuple(field.name for field in fields(kind) if field.name not in _LOCATION)


class _Getters(dict[type, _Getter | None]):
    """What lists the parts of each type, or `None` for a leaf. Compile time is mostly spent walking, so it is quick."""

    def __missing__(self, kind: type) -> _Getter | None:
        names = _fields(kind)
        get = attrgetter(*names) if names else None
        self[kind] = (lambda part: (get(part),)) if get and len(names) == 1 else get
        return self[kind]


_GETTERS = _Getters({tuple: tuple})


def children(part: object) -> Sequence[Any]:
    """The parts directly inside a frozen dataclass or a tuple."""
    get = _GETTERS[type(part)]
    return get(part) if get else ()


def walk(root: object) -> list[Any]:
    """Every part of a tree of frozen dataclasses and tuples, parents first, left to right."""
    found, pending = [], [root]
    while pending:
        part = pending.pop()
        kind = type(part)
        if kind is not tuple:
            found.append(part)
        if get := _GETTERS[kind]:
            pending += get(part)[::-1]
    return found


def rewrite(root: T, change: Callable[[Any], Any]) -> T:
    """Rebuild such a tree from its leaves up, passing each part through `change`."""

    def visit(part: Any) -> Any:
        kind = type(part)
        if _GETTERS[kind]:
            part = map_children(part, visit)
        return part if kind is tuple else change(part)

    result: T = visit(root)
    return result


def map_children(root: T, change: Callable[[Any], Any]) -> T:
    """The part with each direct part changed; the very same one if none is."""
    old = children(root)
    new = tuple(map(change, old))
    if all(map(is_, old, new)):
        return root
    kind: type = type(root)
    if kind is tuple:
        return cast("T", new)
    located = {name: getattr(root, name) for name in _LOCATION if hasattr(root, name)}
    return cast("T", kind(*new, **located))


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

    return rewrite(root, change) if names and not names.keys().isdisjoint(references(root)) else root


def rename_axes(root: T, names: Mapping[Axis, Axis]) -> T:
    return rewrite(root, lambda part: names.get(part, part) if type(part) is Axis else part)


def references(root: object) -> tuple[TensorID, ...]:
    """The distinct tensors that anything in the tree refers to."""
    return tuple({part.tensor: None for part in walk(root) if type(part) in _REFERENCES})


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
