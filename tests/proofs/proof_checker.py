"""Replays a proof, given as JSON, on the reference evaluator. It shares only the parser with the product."""

import math
from dataclasses import replace
from itertools import count

from reference.domains import Domains
from reference.equations import _contributions, compute
from reference.safety import check_safe
from reference.statements import read_program
from reference.strata import stratify
from reference.sums import place_sums
from reference.terms import Term
from reference.world import Scope

from einlog.syntax import tree
from einlog.syntax.parser import parse

_POSITIVE = ("group", "and", "or", "exists", "within", "mul", "add", "reduce")
_USED = "+"


def close(a, b):
    return math.isclose(float(a), float(b), rel_tol=1e-6, abs_tol=1e-7)


class Checker:
    """In a copy of each rule, the atoms that it rests on read a second set of relations, which the checker fills."""

    def __init__(self, source):
        program = read_program(source)
        for statement in program.statements + program.queries:
            place_sums(statement)
            if statement.operator == "<-":
                check_safe(statement)
        strata = stratify(program)
        domains = Domains(program, strata)
        for _ in range(3):  # An axis written by position may grow after something has ranged over it.
            self.world = Scope(program, domains, {name: {} for name in program.arity}, None)
            for stratum in strata:
                compute(self.world, stratum)
        self.model, self.relations = dict(self.world.tensors), set(program.relations)
        program.relations |= {name + _USED for name in self.relations}
        domains.of |= {(name + _USED, n): d for (name, n), d in domains.of.items() if name in self.relations}
        self.lines = {}
        for node in parse(source):
            heads = node.atoms if isinstance(node, tree.Facts) else [getattr(node, "head", None)]
            if isinstance(node, tree.Facts | tree.Rule | tree.Equation):
                self.lines[node.span.line] = {getattr(head, "name", None) or head.text for head in heads}
        self.rules = self._rules(source, program)

    def _rules(self, source, program):
        """Each statement of a relation, with its line."""
        lines = [
            node.span.line
            for node in parse(source)
            for head in (node.atoms if isinstance(node, tree.Facts) else [getattr(node, "head", None)])
            if isinstance(node, tree.Facts | tree.Rule | tree.Equation) and isinstance(head, tree.Apply)
        ]
        return [
            (line, replace(s, guard=self._marked(s.guard), body=self._marked(s.body)))
            for line, s in zip(lines, program.defining(self.relations), strict=True)
        ]

    def _marked(self, term):
        if term.op == "read" and term.data in self.relations:
            return Term("read", term.args, term.data + _USED)
        if term.op in _POSITIVE or (term.op, term.data) == ("call", "step"):
            return term.holding(*map(self._marked, term.args))
        return term

    def derived(self, statement, facts, env=()):
        """What a rule gives when it may rest on these facts only."""
        self.world.tensors |= {name + _USED: {} for name in self.relations}
        for name, keys in facts:
            self.world.tensors[name + _USED][keys] = 1.0
        return {(statement.name, keys) for keys, x in _contributions(self.world, statement, dict(env)) if x > 0}

    def heights(self):
        """The round in which each fact first appears, when all rules run together."""
        given = [s for _, s in self.rules if not s.head.free and s.guard.op == "and" and not s.guard.args]
        heights = {fact: 0 for s in given if s.operator == "<-" for fact in self.derived(s, [])}
        rounds = count(1)
        while new := set().union(*(self.derived(s, heights) for _, s in self.rules)) - heights.keys():
            heights |= dict.fromkeys(new, next(rounds))
        return heights

    def replay(self, steps, number=0, path=()):
        """Check a fact's proof, and return its height."""
        assert number not in path, "the proof is circular"
        step = steps[number]
        fact, (reason,) = (step["tensor"], tuple(step["keys"])), step["reasons"]
        assert step["holds"]
        premises = [n for n in reason["premises"] if steps[n]["operator"] == "or"]
        facts = [(steps[n]["tensor"], tuple(steps[n]["keys"])) for n in premises]
        candidates = [s for line, s in self.rules if line == reason["place"]["line"] and s.name == fact[0]]
        assert any(
            fact
            in self.derived(s, facts, {v: k for v, k in reason["bindings"].items() if v in s.head.free + s.projected})
            for s in candidates
        ), f"{step['fact']} does not follow from its premises"
        if reason["kind"] == "given":
            assert not premises
            return 0
        return 1 + max((self.replay(steps, n, (*path, number)) for n in premises), default=0)

    def check_values(self, steps):
        """Every step agrees with the model, cites a line of its tensor, and is what its reasons combine to."""
        for step in steps:
            value = self.model[step["tensor"]].get(tuple(step["keys"]))
            given = self.model.get(step["tensor"] + "#given", {}).get(tuple(step["keys"]))
            if step["operator"] == "or":
                assert step["holds"] == (value is not None), step
            else:
                assert any(close(step.get("value", 0), x) for x in (value or 0, given) if x is not None), step
            assert all(step["tensor"] in self.lines[reason["place"]["line"]] for reason in step["reasons"])
            parts = [float(reason["value"]) for reason in step["reasons"] if "value" in reason]
            if not parts or step["through"]:
                continue
            total = sum(parts) + step.get("rest", 0)
            if step["operator"] in ("sum", "min", "max"):
                assert close(total, step["value"]), step
            elif step["operator"] == "avg":
                assert close(total / (len(parts) + step["omitted"]), step["value"]), step
