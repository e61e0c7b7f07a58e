"""`einlog run`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from einlog.cli.options import engine_options, input_option, program_argument
from einlog.cli.output import FORMATS, print_answers
from einlog.cli.progress import TerminalProgress
from einlog.cli.training_options import training_options
from einlog.cli.tucker_options import tucker_options
from einlog.runtime.program import load


@click.command()
@program_argument
@input_option
@click.option(
    "--query", "queries", multiple=True, metavar="TEXT", help="Ask this in place of the program's own queries."
)
@click.option("--format", "layout", type=click.Choice(FORMATS), default="table", help="How to print the answers.")
@click.option("--count", is_flag=True, help="Print how many rows each answer has, not the rows.")
@click.option("--trace", is_flag=True, help="Show each step, its backend, its entries and its time on standard error.")
@click.option("-F", "facts", type=click.Path(path_type=Path), help="For a Soufflé program: the folder of its facts.")
@click.option("-D", "out", type=click.Path(path_type=Path), help="For a Soufflé program: the folder for its output.")
@engine_options
@training_options
@tucker_options
def run(
    program: Path,
    inputs: dict[str, object],
    queries: tuple[str, ...],
    layout: str,
    count: bool,
    facts: Path | None,
    out: Path | None,
    **options: Any,
) -> None:
    """Run a program (.tl or .dl) or a saved graph, and print the answers to its queries."""
    souffle = program.suffix.lower() == ".dl"
    if (facts or out) and not souffle:
        raise click.UsageError("-F and -D are for Soufflé programs (.dl); use --input NAME=FILE")
    with TerminalProgress() as progress:
        options |= {"progress": progress, "queries": queries or None}
        if souffle:
            from einlog.runtime.souffle import run_souffle

            if inputs:
                raise click.UsageError("a Soufflé program reads its inputs from the folder given with -F")
            result = run_souffle(program, facts or Path(), out or Path(), **options)
        else:
            result = load(program).run(inputs, **options)
    if result.approximation is not None:
        click.echo(result.approximation, err=True)
    if not souffle or queries:
        # A program with no query shows what it declares as outputs or, failing that, everything that it computes.
        print_answers(
            result.answers or ([] if result._with_role("write") else list(result.values())), layout, count, sys.stdout
        )
