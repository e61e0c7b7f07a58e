"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from einlog.diagnostics import EinlogError
from einlog.ir.symbols import File
from einlog.runtime.options import CHAININGS, DTYPES, MODES, ROUTERS, parse_size

F = TypeVar("F", bound=Callable[..., Any])
program_argument = click.argument("program", type=click.Path(path_type=Path))


def stacked(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def memory_size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except EinlogError as error:
        raise click.BadParameter(f"{error.cause}; {error.fix}") from None


def _backend(context: click.Context, parameter: click.Parameter, name: str) -> str:
    from einlog.backends.registry import Backends

    try:
        Backends().require(name)
    except EinlogError as error:
        raise click.BadParameter(f"{error.cause}; {error.fix}") from None
    return name


def input_file(text: str) -> File | str:
    """A file's name, or `table("f.csv", header=true)` and the like, as a program would write it."""
    if not text.startswith(("table(", "grid(", "tensor(")):
        return text
    from einlog.analysis.constants import Constants
    from einlog.analysis.data import read_file_source
    from einlog.analysis.names import Names
    from einlog.syntax import tree
    from einlog.syntax.parser import parse_query

    names = Names()
    return read_file_source(parse_query(text, "<input>").body, tree.Name("_"), names, Constants(names)) or text


def _inputs(context: click.Context, parameter: click.Parameter, pairs: Iterable[str]) -> dict[str, File | str]:
    inputs: dict[str, File | str] = {}
    for pair in pairs:
        name, _, file = pair.partition("=")
        if not name or not file or name in inputs:
            raise click.BadParameter(f"{name} is given twice" if name in inputs else f"write NAME=FILE, not {pair!r}")
        inputs[name] = input_file(file)
    return inputs


input_option = click.option(
    "--input", "inputs", multiple=True, metavar="NAME=FILE", callback=_inputs,
    help="""Supply a tensor from a file. FILE may be written as in a program: 'table("f.csv", header=true)'.""",
)  # fmt: skip

engine_options = stacked(
    click.option(
        "--backend",
        default="auto",
        metavar="auto|dense|sparse|database|spark|tucker",
        callback=_backend,
        help="Send every operation that this backend can do to it.",
    ),
    click.option(
        "--mode",
        type=click.Choice(MODES),
        default="compiled",
        help="Plan once, plan each step as it comes, or plan again when sizes drift.",
    ),
    click.option("--router", type=click.Choice(ROUTERS), default="cost", help="How --backend auto chooses."),
    click.option(
        "--chaining",
        type=click.Choice(CHAININGS),
        default="auto",
        help="Whether a query with constants computes only what it needs.",
    ),
    click.option(
        "--memory",
        metavar="SIZE",
        callback=memory_size,
        help="A budget, such as 4GB. Larger work moves to the database and spills.",
    ),
    click.option("--threads", type=click.IntRange(1), metavar="N", help="How many cores to use. By default, all."),
    click.option("--seed", type=int, default=0, metavar="N", help="The seed of everything random."),
    click.option("--dtype", type=click.Choice(DTYPES), help="The precision of reals."),
    click.option("--device", metavar="DEVICE", help="Hold reals in PyTorch on this device, such as cuda."),
    click.option(
        "--max-rounds",
        type=click.IntRange(1),
        metavar="N",
        help="Where a recursion that may never end is stopped. By default, 200000.",
    ),
    click.option("--spark", metavar="URL", help="The Spark master or Spark Connect server to join."),
    click.option(
        "--work-folder", metavar="DIR", help="Where the database spills, or a folder that all Spark executors share."
    ),
)
