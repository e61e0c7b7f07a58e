"""Evidence as callers give it, turned into a likelihood for each state."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from einlog.diagnostics import DataError, EinlogWarning
from einlog.graphical.model import Indices, Model, Reals, listing

GAP = -1
_GAP_WORDS = frozenset({"", "?", "*", "na", "n/a", "#n/a", "nan", "null"})
_LOST_BY_PANDAS = ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan")


@dataclass(frozen=True, eq=False)
class Rows:
    """Sets of hard evidence: each row's state for each of some variables, or `GAP`. `where` names a row."""

    model: Model
    variables: Sequence[int]
    states: Indices
    where: Callable[[int], str]

    def likelihoods(self, rows: slice | Indices = slice(None)) -> Reals:
        states, model = self.states[rows], self.model
        likelihoods = np.ones((len(states), model.starts[-1]))
        for variable, column in zip(self.variables, states.T[:, :, None], strict=True):
            likelihoods[:, model.place(variable)] = (column == np.arange(model.sizes[variable])) | (column == GAP)
        return likelihoods


def _is_null(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(np.isnan(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _state_or_gap(model: Model, variable: int, cell: Any) -> int:
    if _is_null(cell):
        return GAP
    if (found := model.state_names[variable].find(cell)) is not None:
        return found
    if isinstance(cell, str) and cell.strip().casefold() in _GAP_WORDS:
        return GAP
    return model.state(variable, cell)


def _distinct_variables(model: Model, names: Iterable[object]) -> list[int]:
    variables = list(map(model.variable, names))
    if len(set(variables)) < len(variables):
        repeated = next(variable for variable in variables if variables.count(variable) > 1)
        raise DataError(f"the evidence names {model.names[repeated]} twice", fix="keep one")
    return variables


def likelihoods(model: Model, evidence: Mapping[Any, Any]) -> Reals:
    """Each value is a state, a set of possible states, or a likelihood for each state, as a dict or in order."""
    result = np.ones(model.starts[-1])
    for variable, value in zip(_distinct_variables(model, evidence), evidence.values(), strict=True):
        own = result[model.place(variable)]
        if isinstance(value, Set):
            own[:] = 0
            own[[model.state(variable, state) for state in value]] = 1
        elif not isinstance(value, str) and (isinstance(value, Mapping | Sequence) or np.ndim(value)):
            own[:] = _soft(model, variable, value)
        elif not _is_null(value):
            own[:] = 0
            own[model.state(variable, value)] = 1
    return result


def _soft(model: Model, variable: int, value: Any) -> Reals:
    name, states = model.names[variable], model.states[variable]
    fix = f"give a number from 0 up for each of {listing(states)}; a set names possible states, and a data frame rows"
    if hasattr(value, "keys"):
        given = {model.state(variable, state): number for state, number in value.items()}
        value = [given[state] for state in sorted(given)] if len(given) == len(value) else ()
    numbers = np.array(value, object)
    if numbers.shape != (len(states),):
        raise DataError(f"the likelihood of {name} does not have one number for each state", fix=fix)
    try:
        reals = np.array([np.nan if isinstance(number, str | bytes) else float(number) for number in numbers])
    except (TypeError, ValueError, OverflowError):
        reals = np.array([np.nan])
    if not ((reals >= 0) & (reals < np.inf)).all():
        raise DataError(f"the likelihood of {name} cannot be {numbers.tolist()!r:.80}", fix=fix)
    return reals


def from_columns(
    model: Model, names: Sequence[object], columns: Sequence[Sequence[Any]], count: int, where: Callable[[int], str]
) -> Rows:
    variables = _distinct_variables(model, names)
    states = np.empty((count, len(variables)), np.intp)
    for position, (variable, column) in enumerate(zip(variables, columns, strict=True)):
        known: dict[Any, int] = {}
        try:
            known.update(dict.fromkeys(column, GAP))
        except TypeError:
            cause = f"the column {model.names[variable]} holds collections, but a batch takes one state a cell"
            raise DataError(cause, fix="give soft evidence one dict at a time") from None
        for cell in known:
            try:
                known[cell] = _state_or_gap(model, variable, cell)
            except DataError as error:
                row = next(row for row, other in enumerate(column) if other is cell)
                raise DataError(f"{where(row)}: {error.cause}", fix=error.fix) from None
        states[:, position] = np.fromiter(map(known.__getitem__, column), np.intp, count)
    return Rows(model, variables, states, where)


def from_records(model: Model, records: Sequence[Mapping[Any, Any]], where: Callable[[int], str]) -> Rows:
    names = list(dict.fromkeys(name for record in records for name in record))
    return from_columns(model, names, [[record.get(name) for record in records] for name in names], len(records), where)


def rows_of(model: Model, data: Any) -> Rows:
    """A pandas, Polars or Arrow frame, a list of dicts, or a dict of columns."""

    def where(row: int) -> str:
        return f"row {row}"

    if isinstance(data, Mapping):
        columns = [list(column) for column in data.values() if np.ndim(np.asarray(column, object)) == 1]
        if len(columns) < len(data) or len(set(map(len, columns))) > 1:
            raise DataError("a dict of columns needs lists of one length", fix="give each variable a cell in each row")
        return from_columns(model, list(data), columns, max(map(len, columns), default=0), where)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        columns = [series.tolist() for _, series in data.items()]
        rows = from_columns(model, list(data.columns), columns, len(data), where)
        _warn_of_lost_states(rows)
        return rows
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        try:
            table = pa.table(data)
        except (pa.ArrowException, TypeError) as error:
            raise DataError(f"cannot read the evidence: {error}", fix="pass a data frame") from None
        return from_columns(model, table.column_names, [each.to_pylist() for each in table.columns], len(table), where)
    if isinstance(data, Sequence) and not isinstance(data, str) and all(isinstance(row, Mapping) for row in data):
        return from_records(model, data, where)
    raise DataError(
        f"a {type(data).__name__} is not rows of evidence",
        fix="pass a data frame with a column for each observed variable, a list of dicts, or a file's path",
    )


def _warn_of_lost_states(rows: Rows) -> None:
    """pandas reads a cell such as None as missing, which would turn an observation into a gap."""
    for variable, column in zip(rows.variables, rows.states.T, strict=True):
        for state, name in enumerate(rows.model.states[variable]):
            if name in _LOST_BY_PANDAS and (column == GAP).any() and not (column == state).any():
                cause = f"{rows.model.names[variable]} has gaps and is never {name}, which pandas reads as a gap"
                fix = "if the frame came from a file, read it with keep_default_na=False"
                warnings.warn(EinlogWarning(cause, fix=fix), stacklevel=2)


def describe(model: Model, evidence: Reals, variable: int) -> str:
    possible = [model.states[variable][state] for state in np.flatnonzero(evidence[model.place(variable)])]
    name = model.names[variable]
    return f"{name}={possible[0]}" if len(possible) == 1 else f"{name} in {{{listing(possible)}}}"
