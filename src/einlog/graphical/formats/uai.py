"""The UAI competitions' formats for models and evidence. Variables and states are named "0", "1" and so on."""

from __future__ import annotations

import re
import warnings
from functools import cached_property

import numpy as np

from einlog.diagnostics import DataError, EinlogWarning, Span
from einlog.graphical.draft import ROW_TOLERANCE, Draft, row_sums
from einlog.graphical.formats.scanner import COMMENT, Scanner, is_number
from einlog.graphical.model import Model, Name, Reals


class _Words:
    """The words of a file. Line breaks mean nothing, so a word's position is worked out only for a fault."""

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.text = re.sub(rf"{COMMENT}|(/\*(?s:.*))", lambda match: match[1] or " " * len(match[0]), scanner.text)
        self.words = self.text.split()
        self.next = 0

    @cached_property
    def _offsets(self) -> list[int]:
        return [*(word.start() for word in re.finditer(r"\S+", self.text)), len(self.text)]

    def offset(self, word: int) -> int:
        return self._offsets[min(word, len(self.words))]

    def locate(self, word: int) -> Span:
        return self.scanner.locate(self.offset(word))

    def _take(self, count: int, wanted: str) -> list[str]:
        if self.next + count > len(self.words):
            raise self.scanner.fault(f"the file ends before {wanted}", "check that it was copied whole", len(self.text))
        self.next += count
        return self.words[self.next - count : self.next]

    def whole(self, wanted: str) -> int:
        (word,) = self._take(1, wanted)
        if not (word.isascii() and word.isdigit() and len(word) < 19):
            raise self.scanner.fault(f"expected {wanted}, but found {word[:40]!r}", at=self.offset(self.next - 1))
        return int(word)

    def reals(self, count: int) -> Reals:
        start = self.next
        words = self._take(count, "the end of a table")
        for position, word in enumerate(words):
            if not is_number(word):
                at = self.offset(start + position)
                raise self.scanner.fault(f"{word[:40]!r} is not a number", "write it like 0.25 or 1e-6", at)
        return np.array(words, np.float64)

    def finish(self) -> None:
        if self.next < len(self.words):
            raise self.scanner.fault("more follows than the counts announce", "check them", self.offset(self.next))


def read_uai(scanner: Scanner) -> Model:
    words = _Words(scanner)
    draft = Draft(words.locate)
    bayes, words.next = words.words[0].upper() == "BAYES", 1
    for variable in range(words.whole("the number of variables")):
        at, size = words.next, words.whole("a number of states")
        draft.reserve_states(size, at)
        draft.declare(str(variable), list(map(str, range(size))), at)
    scopes = []
    for _ in range(words.whole("the number of factors")):
        at, size = words.next, words.whole("the size of a scope")
        scopes.append(draft.scope([str(words.whole("a variable's number")) for _ in range(size)], at))
    for scope in scopes:
        at = words.next
        draft.add(scope, words.reals(words.whole("the size of a table")), at)
    words.finish()
    if not bayes:
        return draft.undirected()
    if all(factor.scope and np.abs(row_sums(factor) - 1).max() <= ROW_TOLERANCE for factor in draft.factors):
        return draft.directed()
    # Competition files fold evidence into such tables, and their answers are those of the plain product.
    cause = "this BAYES file has rows that do not sum to 1, so it is read as a factor graph, with its weights as given"
    warnings.warn(EinlogWarning(cause, words.locate(0), "write MARKOV if that is meant"), stacklevel=2)
    return draft.undirected()


def read_uai_evidence(scanner: Scanner, model: Model) -> list[dict[Name, Name]]:
    """A file holds one case, or in the 2010 format starts with their number. Numbers are positions in the model."""
    words = _Words(scanner)
    if not words.words:
        return [{}]
    first = words.whole("the number of observations")
    plain = len(words.words) == 1 + 2 * first
    # Both formats can fit the same numbers, and then only the lines tell them apart.
    lines = [line.split() for line in words.text.splitlines() if line.strip()]
    by_line = len(lines) == 1 + first > 1 and all(len(line) % 2 for line in lines)
    single = plain and not by_line
    words.next = 0 if single else 1
    cases = [_case(words, model) for _ in range(1 if single else first)]
    words.finish()
    return cases


def _case(words: _Words, model: Model) -> dict[Name, Name]:
    case: dict[Name, Name] = {}
    for _ in range(words.whole("the number of observations")):
        at, variable, state = words.next, words.whole("a variable's number"), words.whole("a state's number")
        if variable >= len(model.names):
            fix = f"the variables run from 0 to {len(model.names) - 1}"
            raise DataError(f"the network has no variable {variable}", words.locate(at), fix)
        name, states = model.names[variable], model.states[variable]
        if state >= len(states):
            fix = f"its states run from 0 to {len(states) - 1}"
            raise DataError(f"variable {variable} has no state {state}", words.locate(at + 1), fix)
        if case.setdefault(name, states[state]) != states[state]:
            raise DataError(f"variable {variable} is observed in two states", words.locate(at), "remove one")
    return case
