"""`einlog grad`."""

from __future__ import annotations

from pathlib import Path

import click


@click.command()
@click.argument("program")
@click.option("--of", "of", metavar="SCALAR", help="What to differentiate. The default is the program's objective.")
@click.option(
    "--wrt", multiple=True, metavar="TENSOR", help="A tensor to differentiate by. The default is every parameter."
)
def grad(program: str, of: str | None, wrt: tuple[str, ...]) -> None:
    """Print a gradient as an Einlog program.

    The output is PROGRAM without its queries and objective, then equations for GradW, for each W, and their queries.
    """
    from einlog.analysis import analyse
    from einlog.data.text import read_utf8
    from einlog.ir.symbols import Parameter
    from einlog.learning.gradient import gradient_program
    from einlog.operators.registry import resolve_operators
    from einlog.syntax.parser import parse

    def returns(name: str) -> str | None:
        operator = resolve_operators({}, [name]).get(name)
        return operator and operator.returns

    statements = parse(read_utf8(Path(program)).decode(), program)
    analysis = analyse(statements, returns)
    of = of or (analysis.objective.target if analysis.objective else None)
    wrt = wrt or tuple(name for name, source in analysis.sources.items() if isinstance(source.data, Parameter))
    if of is None:
        raise click.UsageError("the program has no objective, so say what to differentiate with --of")
    if not wrt:
        raise click.UsageError("the program declares no parameter, so name a tensor with --wrt")
    click.echo(gradient_program(statements, analysis, of, wrt), nl=False)
