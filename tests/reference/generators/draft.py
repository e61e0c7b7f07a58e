"""A program under construction: its sorts of keys, its tensors and its lines."""

import itertools
import re
from dataclasses import dataclass

from reference.agreement import well_conditioned

LETTERS = ("ijkl", "xyzw", "pqrs")
STRINGS = ("Ann", "Bo", "Cy", "Di", "Eve", "Zoë", '"007"', '"it\'s"', '"two words"', '"NA"')
INTEGERS = (-7, -2, -1, 0, 1, 2, 3, 5, 8, 13, 64, 65, 1000)
HUGE = (-(2**40), 2**31, 2**53 + 1, 2**62)
# Quarters add and multiply exactly in any order, so ties among them are true ties.
VALUES = (-2, -1.5, -1, -0.75, -0.5, -0.25, 0, 0, 0.25, 0.5, 0.75, 1, 1, 1.25, 2, 3)
DEGREES = (0, 0, 0.125, 0.25, 0.5, 0.75, 0.875, 1, 1)


@dataclass(frozen=True)
class Sort:
    """Keys that go together. Each variable's letter belongs to one sort, so that only like axes are tied."""

    kind: str  # "range", "integers", "huge", "floats", "strings", or "computed" for keys that rules invent
    keys: tuple  # as they are written
    letters: str

    @property
    def domain(self):
        return "Dom" + self.letters[0].upper()

    @property
    def is_small_integer(self):
        return self.kind in ("range", "integers", "computed")


@dataclass(frozen=True)
class Tensor:
    name: str
    sorts: tuple
    kind: str  # "array", "table", "relation", or the operator of a computed real tensor

    def at(self, indices):
        inside = ", ".join(indices)
        if self.kind == "relation":
            return f"{self.name}({inside})"
        return f"{self.name}[{inside}]" if indices else self.name


def variables_in(text):
    return list(dict.fromkeys(re.findall(r"(?<![\w'\"])[a-z](?![\w'\"])", text)))


class Draft:
    def __init__(self, random, values=VALUES):
        self.random = random
        self.values = values
        self.sorts, self.tensors, self.lines, self.queries = [], [], [], []
        self.declares = False
        self.numbers = itertools.count()

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def between(self, low, high):
        return self.random.randint(low, high)

    def some(self, options, low, high):
        options = list(options)
        return self.random.sample(options, min(len(options), self.between(low, high)))

    def shuffled(self, options):
        options = list(options)
        return self.random.sample(options, len(options))

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def add_sort(self, kind, size, letters=None):
        pool = {"strings": STRINGS, "huge": HUGE + INTEGERS[:4], "floats": (-0.5, 0.25, 1.5, 2, 3.5, 7, 8.75)}
        keys = range(size) if kind in ("range", "computed") else self.some(pool.get(kind, INTEGERS), size, size)
        sort = Sort(kind, tuple(map(str, keys)), letters or LETTERS[len(self.sorts)])
        self.sorts.append(sort)
        if self.declares:
            listed = self.pick("", *[" = {" + ", ".join(sort.keys) + "}"] * 3)
            self.lines.append(f"domain {sort.domain}" + (f" = {size}" if kind == "range" else listed))
        return sort

    def sort_of(self, variable):
        return next(sort for sort in self.sorts if variable in sort.letters)

    def sorts_of(self, variables):
        return tuple(map(self.sort_of, variables))

    def variables(self, count, besides=()):
        """Distinct variables of any sorts."""
        return self.some([v for sort in self.sorts for v in sort.letters if v not in besides], count, count)

    def can_be_array(self, sorts):
        return all(s.kind == "range" or f"domain {s.domain} = {{" in "\n".join(self.lines) for s in sorts)

    def array_text(self, shape, values=None):
        if not shape:
            return str(self.pick(*(values or self.values)))
        return "[" + ", ".join(self.array_text(shape[1:], values) for _ in range(shape[0])) + "]"

    def given(self, sorts, kind=None, values=None, cells=None):
        """A new tensor of data. A table or a relation has entries at some of the `cells`."""
        kinds = ("table", "relation", "array", "array") if self.can_be_array(sorts) else ("table", "table", "relation")
        kind = kind or self.pick(*kinds)
        tensor = Tensor(self.name(kind[0].upper()), tuple(sorts), kind)
        cells = cells or list(itertools.product(*(sort.keys for sort in sorts)))
        count = max(1, min(round(len(cells) * self.pick(0.25, 0.4, 0.6, 0.8, 1)), self.between(9, 16)))
        chosen = self.some(cells, count, count)
        if kind == "array":
            self.lines.append(f"{tensor.name} = {self.array_text([len(sort.keys) for sort in sorts], values)}")
        elif kind == "table":
            self.lines += [f"{tensor.at(cell)} = {self.array_text((), values)}" for cell in chosen]
        else:
            self.lines.append(", ".join(tensor.at(cell) for cell in chosen + chosen[: self.chance(0.1)]))
        if self.declares and sorts and (kind == "array" or self.chance(0.6)):
            self.lines.append(f"output {tensor.at([sort.domain for sort in sorts])}")
        self.tensors.append(tensor)
        return tensor

    def data(self, variables, kind=None, values=None):
        """The read of a new tensor of data at just these variables."""
        return self.given(self.sorts_of(variables), kind, values).at(variables)

    def computed(self, variables, kind="="):
        return Tensor(self.name("P" if kind == "relation" else "Y"), self.sorts_of(variables), kind)

    def ask(self, tensor):
        """Query all of a tensor, or a part that has constants and repeated variables."""
        if not tensor.sorts and tensor.kind == "relation":
            self.queries.append(tensor.at(()) + "?")
        elif self.chance(0.75) or not tensor.sorts:
            self.queries.append(tensor.name + "?")
        else:
            indices = [self.pick(*(sort.keys if self.chance(0.4) else sort.letters)) for sort in tensor.sorts]
            self.queries.append(tensor.at(indices) + "?")

    def extend(self, write, attempts=12):
        """Call `write` until it leaves a well-conditioned program, by preference one with new answers."""
        parts = (self.sorts, self.tensors, self.lines, self.queries)
        lengths = [len(part) for part in parts]
        for _ in range(attempts):
            write(self)
            answers = well_conditioned(self.source())
            if answers and (any(answer.entries for answer in answers[lengths[-1] :]) or self.chance(0.15)):
                return
            for part, length in zip(parts, lengths, strict=True):
                del part[length:]

    def source(self):
        return "\n".join(self.lines + self.queries) + "\n"

    def finish(self):
        """The text. Statement order never matters, nor which tensors are asked for, so both are varied."""
        if self.chance(0.3):
            self.lines = self.shuffled(self.lines)
        if self.chance(0.3):
            self.queries = self.queries[-self.between(1, 2) :]
        return self.source()
