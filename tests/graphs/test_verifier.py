from dataclasses import replace

import pytest

from einlog.ir import nodes
from einlog.ir.axes import Axis
from einlog.ir.expressions import Apply, EntryRule, Guard, Held, KeyCall, Literal, Read
from einlog.ir.graph import EinsumGraph, Output, TensorType
from einlog.ir.instructions import Instruction, OpCode, Program, slot_name
from einlog.ir.semirings import BOOLEAN, SUM_PRODUCT
from einlog.ir.symbols import Domain, Grid, Predicate, Rows, Source, Supplied, SymbolTable
from einlog.ir.verifier import Malformed, verify, verify_program

x, y, z = (Axis(number, domain="Node", name=name) for number, name in enumerate("xyz"))
t = Axis(3, domain="Time", name="t")
PAIRS, WEIGHTS = TensorType(("Node", "Node"), True), TensorType(("Node", "Node"), False)
SYMBOLS = SymbolTable(
    {"Edge": Predicate("Edge", PAIRS.domains, "or")},
    {"Node": Domain("Node"), "Time": Domain("Time", 3)},
    {"Edge": Source("Edge", "Edge", PAIRS.domains, Supplied())},
)
EDGE = nodes.Input(0, (x, y), "Edge")
XY, YZ = Read(0, (x, y)), Read(0, (y, z))
JOIN = nodes.Einsum(1, (x, z), BOOLEAN, (XY, YZ))
ROUND = nodes.Einsum(3, (x, z), BOOLEAN, (Read(2, (x, y)), YZ))
CLAUSE = nodes.Clause(0, (nodes.Recall(2, 0, True),), (ROUND,), Read(3, (x, z)))
LOOP = nodes.Fixpoint((nodes.Member(1, BOOLEAN, XY),), (CLAUSE,), True)
SLICE = nodes.Clause(0, (nodes.Recall(4, 0, False, Held(5)),), (), Read(4, (y,)))
STEP = nodes.Step(LOOP.members, (SLICE,), (0,), (nodes.Schedule(5, 1, None, (1,)),), 1)


def graph(*sequence, result=PAIRS):
    tensors = {0: PAIRS, 1: result, 2: PAIRS, 3: PAIRS, 4: TensorType(("Node",), True), 5: TensorType((), False)}
    return EinsumGraph(tensors, (EDGE, *sequence), (Output("Result", 1, ("x", "y")),), SYMBOLS)


def guarded(**parts):
    return graph(replace(JOIN, guard=Guard(**parts)))


def mapped(expression):
    return graph(nodes.Map(1, (x, y), expression), result=WEIGHTS)


def looped(**changes):
    return graph(replace(LOOP, clauses=(replace(CLAUSE, **changes),)))


def sourced(data):
    sources = {"Edge": replace(SYMBOLS.sources["Edge"], data=data)}
    return replace(graph(JOIN), symbols=replace(SYMBOLS, sources=sources))


@pytest.mark.parametrize("node", [JOIN, LOOP, STEP])
def test_a_sound_graph_passes_until_its_input_is_gone(node):
    verify(graph(node))
    with pytest.raises(Malformed, match="%0 is read before"):
        verify(replace(graph(), nodes=(node,)))


FAULTS = {
    "has 2 axes, but is read with 1": graph(replace(JOIN, operands=(XY, Read(0, (z,))))),
    "of domain 'Time', on an axis over 'Node'": graph(replace(JOIN, operands=(XY, Read(0, (t, z))))),
    "two different domains": graph(replace(JOIN, output=(x, replace(z, domain="Time")))),
    "not among the graph's domains": graph(replace(JOIN, output=(x, Axis(9, domain="Nowhere")))),
    "nothing binds [z] in the output": graph(replace(JOIN, operands=(XY,))),
    "nothing binds [t] in the guard": guarded(negated=(Read(0, (x, t)),)),
    "an axis repeats": graph(replace(JOIN, output=(x, x))),
    "bound already": graph(replace(JOIN, computed=(nodes.Computed(x, y),))),
    "has an index function": guarded(required=(Read(0, (x, KeyCall("negate", (y,)))),)),
    "gives no truth value": guarded(conditions=(KeyCall("+", (x, y)),)),
    "no function of keys called 'eval'": guarded(conditions=(KeyCall("eval", (x,)),)),
    "< takes 2 arguments": guarded(conditions=(KeyCall("<", (x,)),)),
    "does not fit in 64 bits": guarded(conditions=(KeyCall("<", (x, Literal(2**70))),)),
    "is no scalar": guarded(conditions=(KeyCall("<", (x, Held(0))),)),
    "no semiring": graph(replace(JOIN, semiring=replace(BOOLEAN, one=2))),
    "listed as a relation": graph(replace(JOIN, semiring=SUM_PRODUCT)),
    "defined twice": graph(JOIN, JOIN),
    "no source called": graph(nodes.Input(1, (x, y), "Other")),
    "lies on [y, z], not on [x, y]": graph(nodes.Combine(1, (x, y), BOOLEAN, (XY, YZ))),
    "[z] is not in its output": mapped(YZ),
    "no function called": mapped(Apply("cube", (XY,), EntryRule.FILL)),
    "a real tensor is needed": graph(nodes.Normalise(1, (x, y), "softmax", XY, (y,)), result=WEIGHTS),
    "cannot be solved": graph(nodes.Reindex(1, (x, y), Read(0, (x, KeyCall("*", (y, y)))), ())),
    "no node outside a loop defines": graph(),
    "outside the loop that it belongs to": graph(LOOP, nodes.Einsum(4, (x,), BOOLEAN, (Read(3, (x, y)),))),
    "no member number 1": looped(member=1),
    "distinct axis at each position": looped(value=Read(3, (x, x))),
    "has no deltas": graph(replace(LOOP, accumulate=False)),
    "one schedule for each clause": graph(replace(STEP, schedules=())),
    "no axis number 2": graph(replace(STEP, positions=(2,))),
    "direction": graph(replace(STEP, direction=0)),
    "a row without 2 keys": sourced(Rows(((1,),), None)),
    "does not fill its shape": sourced(Grid((2, 2), (1.0,))),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_each_fault_is_named(cause):
    with pytest.raises(Malformed) as caught:
        verify(FAULTS[cause])
    assert cause in caught.value.cause


def test_a_fault_shows_its_neighbourhood():
    with pytest.raises(Malformed) as caught:
        verify(graph(replace(JOIN, operands=(XY,))))
    assert caught.value.cause.splitlines()[1:] == [
        "    %0[x, y] = input Edge",
        '  > %1[x, z] = einsum boolean "ij->ik" %0[x, y]',
    ]


LOAD = Instruction(OpCode.LOAD_FACTOR, 0, name="Edge")
CONTRACT = Instruction(OpCode.CONTRACT, 1, (0,), backend="sparse", node=JOIN)
FREE = Instruction(OpCode.FREE, None, (0,))
BODY = (
    Instruction(OpCode.LOAD_SLOT, 2, name=slot_name(2)),
    Instruction(OpCode.CONTRACT, 3, (2, 0), backend="sparse", node=ROUND),
    Instruction(OpCode.STORE_SLOT, None, (3,), name=slot_name(3, "value")),
)


def loop(*body):
    return Instruction(OpCode.LOOP, 1, (0,), backend="sparse", node=LOOP, bodies=(Program(body),))


@pytest.mark.parametrize("instruction", [CONTRACT, loop(*BODY)])
def test_nothing_is_read_after_it_is_freed(instruction):
    verify_program(Program((LOAD, instruction, FREE)))
    with pytest.raises(Malformed, match="%0 is read before it is written, or after it is freed"):
        verify_program(Program((LOAD, FREE, instruction)))


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        (replace(CONTRACT, arguments=()), "not an argument"),
        (replace(CONTRACT, node=None), "needs a node"),
        (replace(CONTRACT, result=7), "the result is %7"),
        (LOAD, "still in use"),
        (loop(*BODY, FREE), "from outside the loop"),
        (loop(*BODY[:2]), "does not store its value"),
        (loop(replace(BODY[0], name="other")), "holds nothing"),
    ],
)
def test_each_instruction_has_what_it_needs(instruction, cause):
    with pytest.raises(Malformed, match=cause):
        verify_program(Program((LOAD, instruction)))
