import json
from functools import reduce

import pytest

from einlog.diagnostics import ProgramError
from einlog.syntax.formula_json import from_json, to_json
from einlog.syntax.formulas import And, Const, Exists, ForAll, Imply, Not, Or, Pred, Score, Var, to_rule, to_statements
from einlog.syntax.parser import parse

x, y = Var("x"), Var("y")
P, Q = Pred("P", [x, y]), Pred("Q", [y])


def test_free_variables():
    assert And(Exists("y", "D", P), Pred("R", [Var("z"), y, x])).free_variables() == ("x", "z", "y")
    assert Exists("y", "D", P) != ForAll("y", "D", P)


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (Score(Imply(P, Q)), "Result[x, y] = score(P[x, y] -> Q[y])"),
        (And(And(P, Q), Not(Q)), "Result[x, y] = score(P[x, y], Q[y], not Q[y])"),
        (ForAll("y", "D", Q), "domain D\nResult = score(forall y in D: Q[y])"),
        (Or(Q, Exists("y", "D", Q)), "domain D\nResult[y] = score(Q[y] or exists y_2 in D: Q[y_2])"),
        (Pred("P", [Var("X"), x, Var("_"), Var("if")]), "Result[x_2, x, v_2, v] = score(P[x_2, x, v_2, v])"),
        (And(Pred("y"), Q), "Result[y_2] = score(y, Q[y_2])"),
        (Pred("P", [Const("bob"), Const(-1)]), 'Result = score(P["bob", -1])'),
    ],
)
def test_a_formula_becomes_what_its_text_parses_to(formula, text):
    assert to_statements(formula) == parse(text)
    assert from_json(to_json(formula)) == formula


def test_relations_and_declared_domains():
    statements = to_statements(Exists("y", "D", And(P, Q)), "Y", relations=["P"], declared=["D"])
    assert statements == parse("Y[x] = score(exists y in D: P(x, y), Q[y])")


def test_rule():
    assert to_rule(Pred("R", [Var("X")]), And(Pred("P", [Var("X"), y]), Not(Q))) == parse("R(x) <- P(x, y), not Q(y)")


def test_the_json_of_the_rust_project():
    atom = {"Pred": {"name": "P", "args": [{"Var": "x"}, {"Const": "007"}, {"Const": "7"}]}}
    document = {"Exists": {"var": "x", "domain": "D", "body": {"And": [atom, {"Not": atom}]}}}
    pred = Pred("P", [x, Const("007"), Const(7)])
    formula = Exists("x", "D", And(pred, Not(pred)))
    assert json.loads(to_json(formula)) == document
    assert from_json({"version": "1.0.0", "created_at": None, "metadata": None, "expr": document}) == formula


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: from_json('{"Not": '), "not JSON"),
        (lambda: from_json("[]"), "expected a formula"),
        (lambda: from_json('{"Not": {"And": []}}'), "And at /Not is malformed"),
        (lambda: from_json('{"Until": {}}'), "`Until`"),
        (lambda: from_json('{"Not": 1, "Not": 2}'), "twice"),
        (lambda: from_json('{"Pred": {"name": "P", "args": [{"Typed": {}}]}}'), "Typed"),
        (lambda: from_json('{"version": "2.0.0", "expr": {}}'), "version"),
        (lambda: from_json('{"Not":' * 5000 + '{"Pred": {"name": "P", "args": []}}' + "}" * 5000), "nests"),
        (lambda: reduce(And, [P] * 200), "nests"),
        (lambda: Pred("P", ["x"]), "must be a Term"),
        (lambda: And(P, x), "must be a TLExpr"),
        (lambda: Const(2**63), "64-bit"),
        (lambda: to_json(Pred("P", [Const("7")])), "read back"),
        (lambda: to_statements(P, "P"), "name of its result"),
    ],
)
def test_fault(attempt, words):
    with pytest.raises(ProgramError, match=words):
        attempt()
