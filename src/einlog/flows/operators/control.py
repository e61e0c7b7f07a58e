"""Operators that decide what runs: branches, loops and chains."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from einlog.diagnostics import EinlogError, ProgramError, RunError, did_you_mean
from einlog.flows.checker import Static, check
from einlog.flows.executor import Body, Frame, Run, enter, together
from einlog.flows.records import Record, expect_record, expect_truth

T = TypeVar("T")


def conditional(static: Static) -> Body:
    then, otherwise = (part.expression() for part in static.parts(2, 2))

    async def run(frame: Frame, condition: object) -> Any:
        return await (then if _read(expect_truth, condition, static) else otherwise)(frame)

    return run


def fallback(static: Static) -> Body:
    candidates = [part.function() for part in static.parts(1, None)]

    async def run(frame: Frame, argument: object) -> Any:
        for candidate in candidates[:-1]:
            try:
                return await candidate(frame, argument)
            except EinlogError as error:
                if frame.run.spent:
                    raise
                logging.getLogger("einlog.flows").warning("warning: fallback goes on after this %s", error)
        return await candidates[-1](frame, argument)

    return run


def repeat(static: Static) -> Body:
    first, second = static.parts(2, 2)
    times, body = first.count(), second.function()

    async def run(frame: Frame, state: object) -> Any:
        for _ in range(times):
            state = await body(frame, state)
        return state

    return run


def while_loop(static: Static) -> Body:
    first, second = static.parts(2, 2)
    condition, body, budget = first.function(), second.function(), static.runtime.max_rounds

    async def run(frame: Frame, state: object) -> Any:
        rounds = 0
        while _read(expect_truth, await condition(frame, state), first):
            if rounds == budget:
                raise RunError(
                    static.place.says(f"the loop has not ended after {budget:,} rounds"),
                    fix="make its condition become false, or raise max_rounds (--max-rounds)",
                )
            state, rounds = await body(frame, state), rounds + 1
        return state

    return run


def serial_chain(static: Static) -> Body:
    steps = [part.function() for part in static.parts(0, None)]

    async def run(frame: Frame, state: object) -> Any:
        for step in steps:
            state = await step(frame, state)
        return state

    return run


def breakable_chain(static: Static) -> Body:
    return _signalled_rounds(1, static.parts(1, None))


def repeated_conditional_chain(static: Static) -> Body:
    rounds, *steps = static.parts(2, None)
    return _signalled_rounds(rounds.count(), steps)


def _signalled_rounds(rounds: int, parts: Sequence[Static]) -> Body:
    steps = [part.function() for part in parts]

    async def run(frame: Frame, state: object) -> Any:
        for _ in range(rounds):
            for step in steps:
                result = await step(frame, state)
                if result is True:
                    return state
                if result is not False:
                    state = result
        return state

    return run


def parallel_map(static: Static) -> Body:
    function = static.function()

    async def run(frame: Frame, argument: object) -> Record:
        record = _read(expect_record, argument, static)
        return Record(await together(function(frame, element) for element in record), record.labels)

    return run


def delegate(static: Static) -> Body:
    """The flow is checked by the other runtime, under whose limits it runs, and sees no name from outside."""
    first, second = static.parts(2, 2)
    name, environments = first.text(), static.runtime.environments
    if name not in environments:
        fix = did_you_mean(name, environments) or "name it in Runtime(environments={...})"
        raise ProgramError(f"the host has no environment {name!r}", fix=fix)
    assert second.value is not None
    other = environments[name]
    try:
        code = check(second.value, other, second.place)
    except EinlogError as error:
        static.scope.report(error)

    async def run(frame: Frame, argument: object) -> Any:
        return await enter(code, argument, Frame(Run.under(other), depth=frame.depth), second.place)

    return run


def logical_not(static: Static) -> Body:
    static.none()

    async def run(frame: Frame, argument: object) -> bool:
        return not _read(expect_truth, argument, static)

    return run


def _read(expect: Callable[[object], T], value: object, static: Static) -> T:
    try:
        return expect(value)
    except EinlogError as error:
        raise static.place.locate(error) from None
