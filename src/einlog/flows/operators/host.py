"""Operators that reach outside the flow. Each finds its function, model or address in the host's tables alone."""

from __future__ import annotations

import asyncio
import inspect
import warnings
from collections.abc import Callable
from typing import Any, NoReturn
from urllib.parse import unquote

import numpy as np

from einlog.diagnostics import EinlogError, EinlogWarning, ProgramError, RunError, did_you_mean
from einlog.flows.checker import FlowOperator, Static
from einlog.flows.records import Record, expect_text, mismatch, spread
from einlog.operators import Operator
from einlog.operators.model import Model, check_settings
from einlog.operators.operator import brief, is_torch
from einlog.operators.registry import as_operator

_HOSTS_CHOICE = ("endpoint", "api_key", "json_request_template", "model_path", "num_threads")
"""Settings with which a GenC file says where its model is."""


def custom_function(static: Static) -> Callable[[Any], object]:
    name, functions = static.text(), static.runtime.functions
    if name not in functions:
        fix = did_you_mean(name, functions) or "name it in Runtime(functions={...})"
        raise ProgramError(f"the host has no function {name!r}", fix=fix)
    return _of_one_argument(name, functions[name])


def plain_operator(uri: str, given: object) -> FlowOperator:
    """A function or a program's operator, under a URI of its own."""

    def prepare(static: Static) -> Callable[[Any], object]:
        static.none()
        return _of_one_argument(uri, given)

    return FlowOperator(prepare)


def _of_one_argument(name: str, given: object) -> Callable[[Any], object]:
    """A bare function gets the argument as it is, or a struct's elements if it needs several.

    An `Operator` always gets the elements, as a batch of one call.
    """
    operator = as_operator(name, given)
    if not isinstance(given, Operator):
        function, needed = _waiting(operator.function), _needed(given)
        if len(needed) > 1:
            return lambda argument: function(*spread(argument, needed))
        return lambda argument: function() if argument is None else function(argument)

    def run(argument: object) -> object:
        arguments = argument if isinstance(argument, Record) else () if argument is None else (argument,)
        return operator.call(name, [_batch_of_one(each) for each in arguments])[0]

    return run


def _needed(function: Any) -> list[str]:
    """The positional parameters that have no default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return []
    return [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]


def _waiting(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `async` function runs to its end on its worker's thread, where it cannot hold up the flow."""

    def run(*arguments: object, **settings: object) -> Any:
        result = function(*arguments, **settings)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    return run


def _batch_of_one(value: Any) -> Any:
    return value[None] if is_torch(value) else np.array([value], dtype=object if isinstance(value, str) else None)


def model_inference(static: Static) -> Callable[[object], str]:
    return _generator(static, {})


def model_inference_with_config(static: Static) -> Callable[[object], str]:
    model, config = static.parts(2, 2)
    given = config.constant()
    if not isinstance(given, str | Record | None):
        raise config.wrong("a labelled struct")
    settings = given.to_dict() if isinstance(given, Record) else {"endpoint": given} if given else {}
    if ignored := [name for name in settings if name in _HOSTS_CHOICE]:
        cause = f"the settings {', '.join(ignored)} are ignored, since the host alone says where a model is"
        warnings.warn(EinlogWarning(static.place.says(cause), fix="remove them"), stacklevel=1)
    settings = {name: value for name, value in settings.items() if name not in ignored}
    check_settings(settings)
    return _generator(model, settings)


def _generator(static: Static, settings: dict[str, Any]) -> Callable[[object], str]:
    generate = _model_task(static, "generate")

    def run(prompt: object) -> str:
        reply = generate(expect_text(prompt), **settings)
        if not isinstance(reply, str):
            raise RunError(f"the model {static.text()} returned {brief(reply)}, not a string")
        return reply

    return run


def embed(static: Static) -> Callable[[object], object]:
    return _on_texts(static.text(), Operator(_model_task(static, "embed"), "vector"), lambda rows: rows)


def classify(static: Static) -> Callable[[object], object]:
    return _on_texts(static.text(), Operator(_model_task(static, "classify"), "key"), lambda rows: rows.tolist())


def _on_texts(uri: str, operator: Operator, several: Callable[[Any], object]) -> Callable[[object], object]:
    def run(argument: object) -> object:
        if not isinstance(argument, str | Record):
            raise mismatch("a string or a struct of strings", argument)
        texts = [argument] if isinstance(argument, str) else list(map(expect_text, argument))
        rows = operator.call(uri, [np.array(texts, dtype=object)])
        return rows[0] if isinstance(argument, str) else several(rows)

    return run


def _model_task(static: Static, task: str) -> Callable[..., Any]:
    uri, models = static.text(), static.runtime.models
    if uri not in models:
        fix = did_you_mean(uri, models) or f"pass --model {uri}=TARGET, or name it in Runtime(models={{...}})"
        raise ProgramError(f"the host has no model {uri!r}", fix=fix)
    model = models[uri]
    function = getattr(model, task, None) if isinstance(model, Model) else model
    if not callable(function):
        raise EinlogError(
            f"the model {uri} is {brief(model)}, which cannot {task}",
            fix="give a function, or a HuggingFace model or an Endpoint that can",
        )
    return _waiting(function)


def rest_call(static: Static) -> Callable[[object], str]:
    from einlog.operators import http

    method, url, own_key = [*(part.text() for part in static.parts(2, 3)), ""][:3]
    if method not in ("GET", "POST"):
        raise ProgramError(f"the method is {brief(method)}", fix="write GET or POST")
    runtime = static.runtime
    allowing = [prefix for prefix in runtime.addresses if _is_under(url, prefix)]
    if not allowing:
        raise ProgramError(
            f"the host does not allow the address {http.shown(url)}",
            fix="if you trust it, pass --allow URL, or list it in Runtime(addresses={...})",
        )
    variable = runtime.addresses[max(allowing, key=len)]

    def run(argument: object) -> str:
        body = expect_text(argument).encode() if method == "POST" else None
        key = http.read_key(variable) if variable else own_key
        # A POST that seems to have failed may have taken effect.
        return http.request(url, body, key, timeout=runtime.timeout, retries=2 if body is None else 0)

    return run


def _is_under(url: str, prefix: str) -> bool:
    from einlog.operators.http import split_url

    asked, allowed = split_url(url), split_url(prefix)
    path = unquote(asked.path)
    if "\\" in path or unquote(path) != path or any(s.partition(";")[0] == ".." for s in path.split("/")):
        return False
    same_server = (asked.scheme, asked.hostname, asked.port) == (allowed.scheme, allowed.hostname, allowed.port)
    same_query = allowed.query in ("", asked.query)
    return same_server and same_query and f"{asked.path}/".startswith(allowed.path.rstrip("/") + "/")


def unsupported(static: Static) -> NoReturn:
    raise ProgramError(
        f"Einlog loads and saves {static.uri}, but does not run it",
        fix="supply your own in Runtime(operators={...})",
    )
