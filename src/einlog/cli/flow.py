"""`einlog flow`: run a flow from its file."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import click

from einlog.diagnostics import RunError


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--arg", "arguments", multiple=True, metavar="TEXT", help="The flow's argument. Several make a struct.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="URI=TARGET",
    help="What a model's URI means: a Hugging Face name or folder, or an OpenAI-compatible URL#MODEL.",
)
@click.option("--allow", "allowed", multiple=True, metavar="URL", help="Let rest_call reach addresses under this one.")
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="URI=VARIABLE",
    help="The environment variable with the key of a model or of an allowed address.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=600.0,
    help="Seconds for each operator. By default, 600.",
)
@click.option(
    "--max-rounds", type=click.IntRange(1), default=1000, help="Rounds for each while loop. By default, 1000."
)
def flow(
    file: Path,
    arguments: tuple[str, ...],
    models: tuple[str, ...],
    allowed: tuple[str, ...],
    keys: tuple[str, ...],
    timeout: float,
    max_rounds: int,
) -> None:
    """Run a flow, from a .txtpb or .binpb file, and print its result."""
    from einlog import flows

    targets, variables = _pairs(models, "--model"), _pairs(keys, "--key")
    for name in variables:
        if name not in allowed and not _is_url(targets.get(name, "")):
            raise click.BadParameter(f"{name} is not an endpoint's URI or an allowed address", param_hint="--key")
    runtime = flows.Runtime(
        models={uri: _model(target, variables.get(uri), timeout) for uri, target in targets.items()},
        addresses={address: variables.get(address) for address in allowed},
        timeout=timeout,
        max_rounds=max_rounds,
        max_calls=100 * max(max_rounds, 1000),
    )
    result = runtime.run(flows.load(file), arguments[0] if len(arguments) == 1 else arguments or None)
    if isinstance(result, flows.Media | bytes):
        click.echo(result if isinstance(result, bytes) else result.data, nl=False)
    else:
        text = result if isinstance(result, str) else json.dumps(_plain(result), ensure_ascii=False)
        # JSON can hold half a surrogate pair. `color` keeps click from editing the text when the output is a pipe.
        click.echo(text.encode(errors="backslashreplace").decode(), color=True)


def _pairs(given: tuple[str, ...], option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        name, _, value = pair.partition("=")
        if not (name and value):
            raise click.BadParameter("write a URI, then =, then its value", param_hint=option)
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is given twice", param_hint=option)
    return pairs


def _is_url(target: str) -> bool:
    return "://" in target


def _model(target: str, key_variable: str | None, timeout: float) -> object:
    from einlog.operators.models import Endpoint, HuggingFace

    if not _is_url(target):
        return HuggingFace(target)
    url, _, name = target.partition("#")
    if not name:
        raise click.BadParameter("name the model after the URL: http://localhost:8000/v1#MODEL", param_hint="--model")
    return Endpoint(url, name, key_variable=key_variable, timeout=timeout)


def _plain(value: Any) -> object:
    """As JSON holds it: a struct is an object if its labels are distinct, else a list, and a relation is its rows."""
    from einlog.flows import Record

    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Record) and value and len(set(value.labels) - {""}) == len(value):
        return {label: _plain(element) for label, element in value.to_dict().items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if hasattr(value, "to_pylist"):
        return _plain(list(zip(*(column.to_pylist() for column in value.columns), strict=True)))
    if isinstance(value, list | tuple) or hasattr(value, "to_arrow"):
        return [_plain(element) for element in value]
    raise RunError(f"the flow's result holds {value!r:.80}, which cannot be printed", fix="run the flow from Python")
