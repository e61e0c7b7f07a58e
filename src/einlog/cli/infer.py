"""`einlog infer`: answer questions of a Bayesian network or a factor graph."""

from __future__ import annotations

import json
import math
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from einlog.cli.options import memory_size
from einlog.diagnostics import DataError, EinlogWarning

if TYPE_CHECKING:
    from einlog.graphical import Network, Posterior

_TASKS = ("marginals", "joint", "evidence", "explanation", "count", "satisfiable", "sample")
_NEEDS = {
    **dict.fromkeys(("loopy", "plot"), ("marginals",)),
    **dict.fromkeys(("samples", "seed"), ("sample",)),
    "variables": ("marginals", "joint", "explanation", "sample"),
}


class _Answer(NamedTuple):
    """One line of JSON, and the same as rows of text."""

    value: dict[str, Any]
    rows: Iterable[Sequence[object]]


@click.command(short_help="Answer questions of a Bayesian network or a factor graph.")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--evidence", "observations", multiple=True, metavar="VAR=STATE", help="Observe a variable.")
@click.option(
    "--likelihood", "likelihoods", multiple=True, metavar="VAR=P,Q,...", help="Soft evidence, state by state."
)
@click.option(
    "--evidence-file",
    type=click.Path(path_type=Path),
    help="Evidence from .evid or .json, or a table (.csv, .tsv, .xlsx, .parquet) with a row for each case.",
)
@click.option("--task", type=click.Choice(_TASKS), default="marginals", show_default=True, help="What to compute.")
@click.option("--variable", "variables", multiple=True, metavar="VAR", help="Report only these variables.")
@click.option("--samples", type=click.IntRange(0), default=10, show_default=True, help="Draws for --task sample.")
@click.option("--seed", type=int, default=0, help="Seed of the draws.")
@click.option("--loopy", is_flag=True, help="Approximate the marginals by loopy belief propagation.")
@click.option(
    "--damping",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.5,
    show_default=True,
    help="With --loopy: the share of each old message that is kept.",
)
@click.option(
    "--max-rounds", type=click.IntRange(1), default=1000, show_default=True, help="With --loopy: when to give up."
)
@click.option(
    "--memory", callback=memory_size, metavar="SIZE", help="Budget, such as 4GB. Past it, a cutset trades time."
)
@click.option(
    "--emit", type=click.Choice(["bytecode", "program"]), help="Print the instructions, or an Einlog program."
)
@click.option("--plot", type=click.Path(path_type=Path), help="Also draw the marginals, to a .png, .svg or .pdf file.")
@click.option(
    "--format", "form", type=click.Choice(["table", "json"]), default="table", help="How to print the answers."
)
def infer(model: Path, form: str, **options: Any) -> None:
    """Answer questions of a network in BIF, XMLBIF, Hugin or UAI format, gzipped or not.

    \b
    einlog infer alarm.bif --evidence HR=HIGH --variable BP
    einlog infer alarm.bif --evidence HR=HIGH --task explanation
    """
    from einlog.graphical import load_network

    _check_usage(options)
    network = load_network(model, memory=options["memory"])
    evidence = options["evidence_file"] or _evidence(network, options["observations"], options["likelihoods"])
    if not evidence and (beside := _unused_evidence(model)):
        fix = f"add --evidence-file {beside} to condition on it"
        warnings.warn(EinlogWarning(f"the evidence in {beside} is not used", fix=fix), stacklevel=1)
    if options["emit"]:
        click.echo((network.bytecode if options["emit"] == "bytecode" else network.to_program)(evidence).rstrip())
        return
    for number, answer in enumerate(_answers(network, evidence, options)):
        click.echo(
            json.dumps(answer.value, ensure_ascii=False)
            if form == "json"
            else "\n" * bool(number) + _table(answer.rows)
        )


def _check_usage(options: dict[str, Any]) -> None:
    context = click.get_current_context()
    flags = {parameter.name: parameter.opts[0] for parameter in context.command.params}
    given = {name for name in options if context.get_parameter_source(name) is not ParameterSource.DEFAULT}
    for name in sorted(given):
        if options["task"] not in _NEEDS.get(name, _TASKS):
            raise click.UsageError(f"{flags[name]} goes with --task {' or '.join(_NEEDS[name])}")
        if name in ("damping", "max_rounds") and not options["loopy"]:
            raise click.UsageError(f"{flags[name]} goes with --loopy")
        if options["emit"] and name in ("task", *_NEEDS):
            raise click.UsageError(f"--emit shows exact inference of all marginals, and does not go with {flags[name]}")
    if options["evidence_file"] and given & {"observations", "likelihoods"}:
        raise click.UsageError("give the evidence either in a file or as options")
    if options["task"] == "joint" and not options["variables"]:
        raise click.UsageError("--task joint needs a --variable for each variable of the query")
    for name in ("observations", "likelihoods"):
        if any("=" not in pair for pair in options[name]):
            raise click.BadParameter("write a variable, then =, then its value", param_hint=flags[name])


def _evidence(network: Network, observations: Sequence[str], likelihoods: Sequence[str]) -> dict[str, Any]:
    evidence: dict[str, Any] = {}
    names = network.variables
    for pair, soft in [*((pair, False) for pair in observations), *((pair, True) for pair in likelihoods)]:
        marks = [mark.start() for mark in re.finditer("=", pair)]  # Names and states may hold one too.
        mark = next((mark for mark in marks if pair[:mark] in names), marks[0])
        name, value = pair[:mark], _numbers(pair[mark + 1 :]) if soft else pair[mark + 1 :]
        if evidence.setdefault(name, value) != value:
            raise DataError(f"{name} is observed twice, as {evidence[name]} and as {value}", fix="keep one")
    return evidence


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise click.BadParameter(
            "write a number for each state, with commas between", param_hint="--likelihood"
        ) from None


def _unused_evidence(model: Path) -> Path | None:
    """UAI instances come with a file beside them, which holds just a 0 if nothing is observed."""
    beside = model.with_name(model.name.removesuffix(".gz") + ".evid")
    return beside if beside.is_file() and beside.stat().st_size > 4 else None


def _answers(network: Network, evidence: Any, options: dict[str, Any]) -> Iterator[_Answer]:
    variables = options["variables"] or None
    match options["task"]:
        case "marginals":
            if options["loopy"]:
                posterior = network.approximate(
                    evidence, variables, damping=options["damping"], max_rounds=options["max_rounds"]
                )
            else:
                posterior = network.infer(evidence, variables)
            if options["plot"]:
                posterior.plot(options["plot"])
            yield from _marginals(posterior)
        case "joint":
            joint = network.joint(options["variables"], evidence)
            for case in zip(*map(_cases, joint.values()), strict=True):
                rows = [[*states, p] for states, p in zip(joint, case, strict=True)]
                yield _relation([*options["variables"], "value"], rows)
        case "evidence":
            for total in _cases(network.log_evidence(evidence)):
                yield _Answer(
                    {"log_evidence": total if math.isfinite(total) else str(total)}, [("log evidence", total)]
                )
        case "explanation":
            best = network.most_probable(evidence)
            states = {name: best.states[name] for name in _named(network, variables)}
            yield _Answer(
                {"log_weight": best.log_weight, "states": states},
                [("log weight", best.log_weight), (), *states.items()],
            )
        case "sample":
            names, columns = (
                _named(network, variables),
                network.sample(options["samples"], evidence, seed=options["seed"]),
            )
            yield _relation(names, list(zip(*(columns[name] for name in names), strict=True)))
        case task:
            value = network.count(evidence) if task == "count" else network.satisfiable(evidence)
            sys.set_int_max_str_digits(0)  # A count may have thousands of digits.
            yield _Answer({task: value}, [(task, value)])


def _named(network: Network, variables: Sequence[str] | None) -> list[Any]:
    from einlog.graphical.model import Names

    names = Names(list(network.variables))
    return [names.names[names.variable(name)] for name in variables] if variables else list(names.names)


def _cases(value: Any) -> list[float]:
    return [value] if isinstance(value, float) else value.tolist()


def _relation(columns: Sequence[object], rows: Sequence[Sequence[object]]) -> _Answer:
    return _Answer({"columns": columns, "rows": rows}, [columns, *rows])


def _marginals(posterior: Posterior) -> Iterator[_Answer]:
    label = (
        {} if posterior.exact else {"approximate": True, "converged": posterior.converged, "rounds": posterior.rounds}
    )
    verdict = "converged" if posterior.converged else "did not converge"
    notes = [(f"approximate: loopy belief propagation {verdict} in {posterior.rounds} rounds",)] * bool(label)
    single = isinstance(posterior.log_evidence, float)
    for case, total in enumerate(_cases(posterior.log_evidence)):
        marginals = {
            name: {state: p if single else float(p[case]) for state, p in states.items()}
            for name, states in posterior.marginals.items()
        }
        rows = [(name, state, p) for name, states in marginals.items() for state, p in states.items()]
        title = f"{'' if single else f'case {case + 1}, '}log evidence {total:.10g}"
        value = {"log_evidence": total, "marginals": marginals, **label}
        yield _Answer(value, [*notes, (title,), ("variable", "state", "probability"), *rows])


def _table(rows: Iterable[Sequence[object]]) -> str:
    """A row's last cell is not padded, so a row of one cell is a line of its own."""
    lines = [list(map(_cell, row)) for row in rows]
    widths: dict[int, int] = {}
    for line in lines:
        for position, cell in enumerate(line[:-1]):
            widths[position] = max(widths.get(position, 0), len(cell))
    return "\n".join(
        "  ".join([*(cell.ljust(widths[n]) for n, cell in enumerate(line[:-1])), *line[-1:]]) for line in lines
    )


def _cell(value: object) -> str:
    text = f"{value:.7g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
    return text if text.isprintable() else ascii(text)
