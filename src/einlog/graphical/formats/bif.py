"""The Bayesian Interchange Format, as bnlearn, pgmpy, aGrUM and JavaBayes write it."""

from __future__ import annotations

import re
from math import prod

import numpy as np

from einlog.graphical.draft import ROW_TOLERANCE, Draft, normal
from einlog.graphical.formats.scanner import COMMENT, QUOTED, Scanner, unquote
from einlog.graphical.model import Model, Name, Names, Reals, Scope

_KEYWORD = re.compile(r"[A-Za-z]+")
_TITLE = re.compile(rf'(?:{QUOTED}|[^"{{}}])*+\{{')
_PROPERTY = re.compile(rf'(?:{QUOTED}|[^";])*+;')
_TYPE = re.compile(r"discrete\s*\[\s*([0-9]{1,9})\s*\]", re.IGNORECASE)
_STATES = re.compile(rf'\{{((?:{QUOTED}|[^"{{}}])*+)\}}')
# A label may hold brackets, as intervals do, so the labels reach to the last parenthesis before the numbers.
_LABELS = re.compile(rf'\(((?:{QUOTED}|(?!/[/*])[^";{{}}])*)\)')
_NUMBERS = re.compile(rf"((?:[^;{{}}()/%#]++|{COMMENT}|/(?!\*))*+);")
_REMARK = re.compile(rf"({QUOTED})|(?<![^\s,])(?://[^\n]*|/\*(?s:.*?)\*/)")
_BETWEEN_COMMAS = re.compile(rf'(?:{QUOTED}|[^",])+')
_BETWEEN_BLANKS = re.compile(rf'{QUOTED}|[^",\s]+')


def read_bif(scanner: Scanner) -> Model:
    draft = Draft(scanner.locate)
    while not scanner.finished:
        at = scanner.at
        keyword = _keyword(scanner, "network", "variable", "probability")
        if keyword == "network":
            scanner.match(_TITLE, "a name and `{`")
            while not scanner.accept("}"):
                _keyword(scanner, "property")
        elif keyword == "variable":
            _variable(scanner, draft, at)
        else:
            _probability(scanner, draft, at)
        scanner.accept(";")
    return draft.directed()


def _keyword(scanner: Scanner, *allowed: str) -> str:
    """The next keyword. A property says nothing about the model, and is skipped whole."""
    keyword = scanner.peek(_KEYWORD).lower()
    if keyword not in allowed:
        raise scanner.unexpected(" or ".join(f"`{word}`" for word in allowed))
    scanner.move(scanner.at + len(keyword))
    if keyword == "property":
        scanner.match(_PROPERTY, "a property that ends in `;`")
    return keyword


def _labels(text: str, count: int) -> list[str]:
    """Labels are separated by commas, or by blanks if that gives the right number."""
    if "/" in text:
        text = _REMARK.sub(lambda match: match[1] or " ", text)
    labels = [label for part in _BETWEEN_COMMAS.findall(text) if (label := part.strip())]
    if len(labels) == 1 < count:
        labels = _BETWEEN_BLANKS.findall(text)
    return list(map(unquote, labels)) if '"' in text else labels


def _variable(scanner: Scanner, draft: Draft, at: int) -> None:
    name, states = scanner.name(), None
    scanner.expect("{")
    while not scanner.accept("}"):
        start = scanner.at
        if _keyword(scanner, "property", *(() if states else ("type",))) == "type":
            count = int(scanner.match(_TYPE, "`discrete [ n ]`")[1])
            states = _labels(scanner.match(_STATES, "the states, in braces")[1], count)
            if len(states) != count:
                raise scanner.fault(f"{name} is declared with {count} states, but lists {len(states)}", at=start)
            scanner.accept(";")
    draft.declare(name, states or (), at)


def _probability(scanner: Scanner, draft: Draft, at: int) -> None:
    scope = draft.scope(scanner.family(), at)
    *parents, size = draft.shape(scope)
    child = draft.names[scope[-1]]
    codes = [{state: code for code, state in enumerate(draft.states[parent])} for parent in scope[:-1]]
    table, given, default = np.zeros((prod(parents), size)), np.zeros(prod(parents), np.bool_), None
    scanner.expect("{")
    while not scanner.accept("}"):
        start = scanner.at
        rows: int | slice
        if scanner.text.startswith("(", start):
            rows = _row(scanner, draft, scope, codes)
            values = _numbers(scanner, size, child)
        elif (keyword := _keyword(scanner, "table", "default", "property")) == "table":
            rows, values = slice(None), _whole_table(scanner, size, len(table), child)
        else:
            default = _numbers(scanner, size, child) if keyword == "default" else default
            continue
        if given[rows].any():
            raise scanner.fault(f"this row of {child} is given twice", "remove one", start)
        table[rows], given[rows] = values, True
    if not given.all():
        if default is None:
            missing = zip(scope, np.unravel_index(given.argmin(), parents), strict=False)
            labels = ", ".join(str(draft.states[parent][state]) for parent, state in missing)
            raise scanner.fault(f"the table of {child} has no row ({labels})", "add it, or a `default` row", at)
        table[~given] = default
    draft.add(scope, table.ravel(), at)


def _row(scanner: Scanner, draft: Draft, scope: Scope, codes: list[dict[Name, int]]) -> int:
    """The row that some labels name. Files list rows in any order."""
    start, row = scanner.at, 0
    labels = _labels(scanner.match(_LABELS, "the parents' states, in parentheses")[1], len(codes))
    if len(labels) != len(codes):
        cause = f"this row names {len(labels)} states, but {draft.names[scope[-1]]} has {len(codes)} parents"
        raise scanner.fault(cause, "name one state for each, and end the row with `;`", start)
    for parent, known, label in zip(scope, codes, labels, strict=False):
        code = known.get(label if label.isascii() else normal(label))
        if code is None:
            fix = Names(draft.states[parent]).offer(label, "its states")
            raise scanner.fault(f"{draft.names[parent]} has no state {label!r:.80}", fix, start)
        row = row * len(known) + code
    return row


def _numbers(scanner: Scanner, count: int, child: Name) -> Reals:
    start = scanner.at
    values = scanner.numbers(scanner.match(_NUMBERS, "numbers that end in `;`")[1], start)
    if len(values) != count:
        raise scanner.fault(f"{child} needs {count} numbers here, but there are {len(values)}", at=start)
    return values


def _whole_table(scanner: Scanner, size: int, rows: int, child: Name) -> Reals:
    """In a `table`, the child's state changes slowest."""
    start = scanner.at
    values = _numbers(scanner, size * rows, child)
    table = values.reshape(size, rows).T
    with np.errstate(all="ignore"):
        fits = [np.abs(each.sum(axis=1) - 1).max() <= ROW_TOLERANCE for each in (table, values.reshape(rows, size))]
    if fits[1] and not fits[0]:
        raise scanner.fault(
            f"the table of {child} seems to be listed row by row, but in BIF the state of {child} changes slowest",
            "label each row with its parents' states, as in (yes, no) 0.1, 0.9;",
            start,
        )
    return table
