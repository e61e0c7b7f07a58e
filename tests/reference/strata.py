"""The order of evaluation, and what kind of recursion each cycle is (sections 6 and 7)."""

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from reference.arithmetic import key_of
from reference.terms import InvalidProgram, NotCovered, ungrouped, unsigned


@dataclass
class Stratum:
    """Tensors that depend on each other, or one that is in no cycle."""

    names: tuple
    recursive: bool
    step_axes: dict = field(default_factory=dict)  # tensor -> position, if the recursion is by steps
    direction: int = 0


def dependencies(program):
    """For each tensor, all that it depends on, however indirectly."""
    needs = {name: set() for name in program.arity}
    for statement in program.statements:
        needs[statement.name] |= {read.data for read in statement.right.reads}
    for middle in needs:
        for name in needs:
            if middle in needs[name]:
                needs[name] |= needs[middle]
    return needs


def stratify(program):
    needs = dependencies(program)
    # A tensor needs, with itself, strictly more than anything in an earlier stratum.
    ordered = sorted(needs, key=lambda name: (len(needs[name] | {name}), name))
    cycles = [tuple(n for n in ordered if n == name or (n in needs[name] and name in needs[n])) for name in ordered]
    strata = [Stratum(names, names[0] in needs[names[0]]) for names in dict.fromkeys(cycles)]
    for stratum in strata:
        if stratum.recursive and program.relations & set(stratum.names):
            _check_monotone(program, stratum.names)
        elif stratum.recursive:
            _find_steps(program, stratum)
    return strata


def _check_monotone(program, names):
    def monotone(term):
        if term.op == "read" or not any(read.data in names for read in term.reads):
            return True
        allowed = term.op in ("and", "or", "exists", "within", "group", "add", "mul")
        allowed |= (term.op, term.data) == ("call", "step") or (term.op == "reduce" and term.data[0] == "sum")
        return allowed and all(map(monotone, term.args))

    if not set(names) <= program.relations or not all(monotone(s.right) for s in program.defining(names)):
        raise InvalidProgram(f"the cycle through {names} is not monotone")


def offset(index):
    """For `t`, `t + c` or `t - c`, the name t and the shift. Otherwise None."""
    index = ungrouped(index)
    moving = [term for term in (index.args if index.op == "add" else (index,)) if unsigned(term).free]
    if len(moving) != 1 or moving[0].op != "var":
        return None
    return moving[0].data, key_of(index, {moving[0].data: 0}, floors=True)


def _shifts(statements, axes):
    """(tensor read, tensor written, distance) along the given axes, or None if they are not step axes."""
    shifts = []
    for statement in statements:
        for read in statement.right.reads:
            if read.data in axes and statement.name in axes:
                written, was = offset(statement.head.args[axes[statement.name]]), offset(read.args[axes[read.data]])
                if written is None or was is None or written[0] != was[0]:
                    return None
                shifts.append((read.data, statement.name, written[1] - was[1]))
    return shifts


def _step_axes(program, names, axes):
    if len(axes) == len(names):
        yield axes
        return
    name = names[len(axes)]
    for position in range(program.arity[name]):
        if _shifts(program.defining(names), axes | {name: position}) is not None:
            yield from _step_axes(program, names, axes | {name: position})


def _find_steps(program, stratum):
    statements = program.defining(stratum.names)
    for axes in _step_axes(program, stratum.names, {}):
        shifts = _shifts(statements, axes)
        directions = {1 if distance > 0 else -1 for _, _, distance in shifts if distance}
        if len(directions) > 1:
            raise NotCovered("a recursion that moves both ways")
        within_a_step = {name: [a for a, b, distance in shifts if b == name and not distance] for name in axes}
        try:
            stratum.names = tuple(TopologicalSorter(within_a_step).static_order())
        except CycleError:
            continue
        stratum.step_axes, stratum.direction = axes, directions.pop()
        for statement in statements:
            if any(read.data in axes for read in statement.right.reads):
                statement.step = offset(statement.head.args[axes[statement.name]])[0]
                statement.cycle = stratum.names
        return
