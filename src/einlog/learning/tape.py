"""Recording the PyTorch calls of one run, so that later runs on the same keys make only those calls.

Keys and masks are NumPy's, and can depend on values only if a value leaves PyTorch. A recording is given up when one
does, except as a single truth value, which each replay checks. So a tape is right for any values of the same shapes.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from einlog.data.tensors import Array, Dense, Exchange
from einlog.kernels.context import Context, Registers
from einlog.kernels.rows import Pattern
from einlog.kernels.torch_adjoint import values_of, with_values
from einlog.kernels.torch_arrays import TorchLibrary

_LONGEST = 100_000
_LAYOUT_METHODS = frozenset(("size", "dim", "stride", "numel", "__len__", "__get__"))
"""What may be asked of a tensor without looking at its values. `__get__` reads an attribute, such as `shape`."""


class _Slot(NamedTuple):
    number: int


_CONTEXT = _Slot(0)


@dataclass(frozen=True, slots=True)
class _Call:
    """A call that fills the slot `result` or, with none, must give `expected`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: int | None
    expected: bool = False

    def slots(self) -> Iterator[int]:
        return _slots_in((self.arguments, tuple(self.keywords.values())))


def _slots_in(part: Any) -> Iterator[int]:
    if type(part) is _Slot:
        yield part.number
    elif type(part) in (list, tuple):
        for item in part:
            yield from _slots_in(item)


def _filled(part: Any, slots: list[Any]) -> Any:
    if type(part) is _Slot:
        return slots[part.number]
    return type(part)([_filled(item, slots) for item in part]) if type(part) in (list, tuple) else part


class Tape:
    """The calls that lead from the `sources` to the outputs, with all else folded into their arguments."""

    def __init__(self, sources: Sequence[str], calls: Sequence[_Call], outputs: Registers, results: dict[int, int]):
        self._sources, self._results = sources, results
        self._outputs = {r: with_values(tensor, None) if r in results else tensor for r, tensor in outputs.items()}
        self._size = 1 + len(sources) + len(calls)
        needed, steps = set(results.values()), []
        for call in reversed(calls):
            if call.result is None or call.result in needed:
                spent = set(call.slots()) - needed
                needed |= spent
                places = [place for place, part in enumerate(call.arguments) if any(True for _ in _slots_in(part))]
                steps.append((call, places, tuple(spent)))
        self._steps = steps[::-1]

    def run(self, context: Context) -> Registers | None:
        """The outputs, or `None` if these values would have taken another path."""
        slots: list[Any] = [context, *(values_of(context.providers[source]) for source in self._sources)]
        slots += [None] * (self._size - len(slots))
        for call, places, spent in self._steps:
            arguments, keywords = list(call.arguments), call.keywords
            for place in places:
                arguments[place] = _filled(arguments[place], slots)
            if keywords:
                keywords = {name: _filled(part, slots) for name, part in keywords.items()}
            result = call.function(*arguments, **keywords)
            if call.result is not None:
                slots[call.result] = result
            elif result != call.expected:
                return None
            for number in spent:
                slots[number] = None
        return self._outputs | {r: with_values(self._outputs[r], slots[n]) for r, n in self._results.items()}


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: Sequence[Array]) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self.sound, self._inside, self._first = len(set(map(id, inputs))) == len(inputs), False, 1 + len(inputs)
        self._slots = {id(values): (weakref.ref(values), number) for number, values in enumerate(inputs, 1)}
        self._reshaped: dict[int, tuple[int, torch.Size]] = {}

    def traced(self, part: Any) -> Any:
        """An argument, with a slot in place of each tensor that depends on the inputs."""
        if isinstance(part, torch.Tensor):
            found = self._slots.get(id(part))
            return _Slot(found[1]) if found and found[0]() is part else part
        return type(part)(map(self.traced, part)) if type(part) in (list, tuple) else part

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(func, args, kwargs or {})

    def call(self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], context: Any = None) -> Any:
        """Make a call, and record it as one. A `context` is its first argument, and each replay passes its own."""
        if self._inside or not self.sound:
            return function(*([context] if context else []), *arguments, **keywords)
        self._inside = True
        try:
            result = function(*([context] if context else []), *arguments, **keywords)
            traced = (_CONTEXT,) * bool(context) + self.traced(tuple(arguments))
            call = _Call(function, traced, {name: self.traced(part) for name, part in keywords.items()}, None)
            if any(True for _ in call.slots()):
                self._record(call, arguments, result)
        finally:
            self._inside = False
        return result

    def _record(self, call: _Call, arguments: Sequence[Any], result: Any) -> None:
        name = getattr(call.function, "__name__", "")
        if name == "__bool__":
            self.calls.append(replace(call, expected=result))
        elif not isinstance(result, torch.Tensor):
            self.sound = name in _LAYOUT_METHODS
        else:
            number = self._first + len(self.calls)
            if name == "reshape" or (name == "__getitem__" and arguments[1] is None):
                # Kernels add and drop a row axis as they go. A chain of such steps is one reshape, or none.
                source = call.arguments[0].number
                source, shape = self._reshaped.get(source, (source, arguments[0].shape))
                if shape == result.shape:
                    self._slots[id(result)] = (weakref.ref(result), source)
                    return
                self._reshaped[number] = (source, shape)
                call = _Call(torch.reshape, (_Slot(source), result.shape), {}, None)
            self._slots[id(result)] = (weakref.ref(result), number)
            self.calls.append(replace(call, result=number))
            self.sound = len(self.calls) < _LONGEST


class _RecordingLibrary(TorchLibrary):
    """Records as single calls the two things that are more than calls of PyTorch."""

    def __init__(self, plain: TorchLibrary, recorder: _Recorder) -> None:
        vars(self).update(vars(plain))
        self._plain, self._recorder = plain, recorder

    def sparse_product(self, pattern: Pattern, weights: Array | None, matrix: Array) -> Array:
        return self._recorder.call(self._plain.sparse_product, (pattern, weights, matrix), {})

    def drawn(self, draw: Callable[[np.random.Generator], Any], site: int, context: Context) -> Array:
        inner, plain = context.moment[1:], self._plain

        def redraw(later: Context) -> Array:
            return plain.drawn(draw, site, replace(later, moment=(*later.moment[:1], *inner)) if inner else later)

        return self._recorder.call(redraw, (), {}, context)


def record(
    run: Callable[[Context], Registers], context: Context, sources: Sequence[str]
) -> tuple[Registers, Tape | None]:
    """Run, and give the outputs with a tape that repeats the run for other values of some sources, if one can."""
    plain = context.arrays
    assert isinstance(plain, TorchLibrary)
    recorder = _Recorder([values_of(context.providers[source]) for source in sources])
    context.arrays = _RecordingLibrary(plain, recorder)
    try:
        with recorder:
            registers = run(context)
    finally:
        context.arrays = plain
    if not recorder.sound:
        return registers, None
    traced = {
        r: recorder.traced(tensor.values) for r, tensor in registers.items() if isinstance(tensor, Dense | Exchange)
    }
    results = {register: slot.number for register, slot in traced.items() if type(slot) is _Slot}
    return registers, Tape(sources, recorder.calls, registers, results) if len(traced) == len(registers) else None
