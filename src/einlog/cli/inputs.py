"""`--input NAME=FILE`: tensors supplied on the command line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import click

from einlog.ir.symbols import File, Predicate, SymbolTable

Given: TypeAlias = File | str
"""What follows the `=`. Whether plain text is a file's name or a scalar depends on the program."""


def parse_given(text: str) -> Given:
    """Plain text, or `table("f.csv", header=true)` and the like, as a program would write it."""
    if not text.startswith(("table(", "grid(", "tensor(")):
        return text
    from einlog.analysis.constants import Constants
    from einlog.analysis.data import read_file_source
    from einlog.analysis.names import Names
    from einlog.syntax import tree
    from einlog.syntax.parser import parse_query

    names = Names()
    return read_file_source(parse_query(text, "<input>").body, tree.Name("_"), names, Constants(names)) or text


def as_inputs(given: Mapping[str, Given], symbols: SymbolTable) -> dict[str, object]:
    """The inputs of a run. A name that the program lacks is passed on, for the run to refuse."""
    predicates = {name: symbols.predicates[source.predicate] for name, source in symbols.sources.items()}
    return {name: _as_input(each, predicates[name]) if name in predicates else each for name, each in given.items()}


def _as_input(given: Given, predicate: Predicate) -> object:
    if isinstance(given, File):
        return replace(given, variables=predicate.columns)
    if predicate.arity:
        return given
    if predicate.boolean:
        return {"true": True, "false": False}.get(given.lower(), given)
    with suppress(ValueError):
        return float(given)
    return given


def _parse_pairs(context: click.Context, parameter: click.Parameter, pairs: Iterable[str]) -> dict[str, Given]:
    inputs: dict[str, Given] = {}
    for pair in pairs:
        name, _, text = pair.partition("=")
        if not name or not text or name in inputs:
            raise click.BadParameter(f"{name} is given twice" if name in inputs else f"write NAME=FILE, not {pair!r}")
        inputs[name] = parse_given(text)
    return inputs


input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE",
    callback=_parse_pairs,
    help="Supply a tensor from a file, or a scalar as a number. FILE may be written as in a program: "
    """'table("f.csv", header=true)'.""",
)
