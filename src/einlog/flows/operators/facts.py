"""A model's text as facts. It is parsed as data: a rule, a query or a file name in it is refused, and nothing runs."""

from __future__ import annotations

import re
from collections.abc import Callable

from einlog.data.columns import Key
from einlog.diagnostics import DataError, ProgramError, did_you_mean
from einlog.flows.checker import Static
from einlog.flows.records import Record, expect_text
from einlog.syntax import tree
from einlog.syntax.parser import parse

_KINDS = {"string": "a string", "integer": "an integer", "float": "a number"}
_FENCE = re.compile(r"^[ \t]*```\w*[ \t\r]*$", re.MULTILINE)


def parse_facts(static: Static) -> Callable[[object], Record]:
    parts = static.parts(1, None)
    schema = {name: _kinds(name, part) for name, part in zip(static.constant().to_dict(), parts, strict=True)}

    def run(text: object) -> Record:
        rows: dict[str, dict[Record, None]] = {name: {} for name in schema}
        for statement in parse(_FENCE.sub("", expect_text(text)), "<text>"):
            atoms = statement.atoms if isinstance(statement, tree.Facts) else ()
            if not atoms:
                raise DataError("this is not a fact", statement.span, "write only facts, such as Parent(Ann, Bob)")
            for atom in atoms:
                row = _row(atom, schema)
                rows[atom.name][row] = None
        return Record(map(Record, rows.values()), rows)

    return run


def _kinds(relation: str, static: Static) -> list[str]:
    kinds = [part.text() for part in static.parts(0, None)]
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise ProgramError(f"{relation} has a key of the kind {unknown[0]!r}", fix="write string, integer or float")
    return kinds


def _row(atom: tree.Apply | tree.Index, schema: dict[str, list[str]]) -> Record:
    if atom.name not in schema:
        fix = did_you_mean(atom.name, schema) or f"use {', '.join(schema)}"
        raise DataError(f"{atom.name} is not one of the relations asked for", atom.span, fix)
    kinds = schema[atom.name]
    if isinstance(atom, tree.Index) or atom.options or len(atom.arguments) != len(kinds):
        raise DataError(f"this is not a fact of {atom.name}", atom.span, f"write {atom.name}({', '.join(kinds)})")
    return Record(_key(argument, kind) for argument, kind in zip(atom.arguments, kinds, strict=True))


def _key(argument: tree.Expression, kind: str) -> Key:
    match argument:
        case tree.Text(text) if kind == "string":
            return text
        case tree.Name(text) if kind == "string":
            if text == "_" or text[0].islower():
                raise DataError(f"{text} is a variable, not a key", argument.span, f'write "{text}"')
            return text
        case tree.Number(number) | tree.Negate(tree.Number(number)) if kind != "string":
            signed = -number if isinstance(argument, tree.Negate) else number
            if kind == "float":
                return float(signed)
            if isinstance(signed, int):
                return signed
    fix = "put it in double quotes" if kind == "string" else "write it in digits"
    raise DataError(f"expected {_KINDS[kind]}", argument.span, fix)
