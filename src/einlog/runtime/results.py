"""What a run returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from einlog.diagnostics import EinlogError
from einlog.ir.graph import Output
from einlog.kernels.context import Context, Registers
from einlog.runtime.answers import Answer

if TYPE_CHECKING:
    from einlog.runtime.program import Run
    from einlog.runtime.proofs import Proof


class UnknownTensor(EinlogError, KeyError):
    """Also a `KeyError`, as a mapping's must be."""


class Result(Mapping[str, Answer]):
    """The tensors of a run, by name. One that the run did not need is computed when it is first asked for."""

    def __init__(self, run: Run, outputs: tuple[Output, ...], registers: Registers, context: Context) -> None:
        self._run, self._outputs, self._registers, self._context = run, outputs, registers, context
        self._named = {output.name: output for output in reversed(outputs) if output.role != "write"}
        self._later: dict[str, Answer] = {}

    def _answer(self, output: Output) -> Answer:
        extents = [None if tensor is None else self._registers[tensor].count() for tensor in output.ranges]
        described = self._context.types[output.tensor]
        return Answer(
            output, described, self._registers[output.tensor], extents or [None] * len(described.domains), self._context
        )

    def _with_role(self, role: str) -> list[tuple[Output, Answer]]:
        return [(output, self._answer(output)) for output in self._outputs if output.role == role]

    @cached_property
    def answers(self) -> tuple[Answer, ...]:
        """The answer to each of the program's queries, in order."""
        return tuple(answer for _, answer in self._with_role("query"))

    @property
    def approximation(self) -> object | None:
        """`None` for an exact run. If the Tucker backend took part, its error model."""
        contexts = [self._context, *(answer._context for answer in self._later.values())]
        return next(
            (context.shared["approximation"] for context in contexts if "approximation" in context.shared), None
        )

    def __getitem__(self, name: str) -> Answer:
        if not isinstance(name, str):
            raise UnknownTensor(f"a tensor's name is a string, not {name!r}", fix="for a query, use result.answers[n]")
        if name in self._named:
            return self._answer(self._named[name])
        if name not in self._later:
            self._later[name] = self._run.compute([name])[name]
        return self._later[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(output.name for output in self._outputs if output.role != "write"))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._named

    def __len__(self) -> int:
        return len(self._named)

    def __repr__(self) -> str:
        return f"<Result of {', '.join(self) or 'nothing'}>"

    def why(self, fact: str, *, top: int = 5, depth: int = 2) -> Proof:
        """Why a fact holds, or does not, or where an entry's value comes from.

        A sum shows its `top` largest contributions, and sums are opened `depth` deep.
        """
        from einlog.runtime.proofs import why

        return why(self._run, fact, top=top, depth=depth)
