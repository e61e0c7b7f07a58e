"""Where in a flow something is, for messages. A binary file has no lines, so a place is a path from the root."""

from __future__ import annotations

from dataclasses import dataclass

from einlog.diagnostics import EinlogError, SeveralErrors

_STEPS_SHOWN = 12


@dataclass(frozen=True)
class Place:
    steps: tuple[str, ...] = ("flow",)

    def __truediv__(self, step: str) -> Place:
        return Place((*self.steps, step))

    def __str__(self) -> str:
        steps, half = self.steps, _STEPS_SHOWN // 2
        return " > ".join(steps if len(steps) <= _STEPS_SHOWN else (*steps[:half], "...", *steps[-half:]))

    def says(self, cause: str) -> str:
        return f"at {self}: {cause}"

    def locate(self, error: EinlogError) -> EinlogError:
        """The same error, said of this place."""
        if isinstance(error, SeveralErrors):
            return type(error)([self.locate(each) for each in error.errors])
        located = type(error)(self.says(error.cause), error.span, error.fix)
        located.__cause__ = error.__cause__
        return located
