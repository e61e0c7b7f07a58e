"""Inja templates, rendered by a sandboxed Jinja with Inja's loops, functions and way of printing values."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from typing import Any

from einlog.diagnostics import ProgramError, RunError
from einlog.flows.checker import Static
from einlog.flows.records import expect_text

MAX_OUTPUT = 2**24
_FUNCTION = "__function"
_LOOP = {"index": "index0", "index1": "index", "is_first": "first", "is_last": "last"}
_ARITHMETIC = {"*": operator.mul, "%": operator.mod, "**": operator.pow}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "at": operator.getitem,
    "existsIn": operator.contains,
    "first": lambda items: items[0],
    "float": float,
    "int": int,
    "join": lambda items, separator: separator.join(map(_show, items)),
    "last": lambda items: items[-1],
    "length": len,
    "lower": str.lower,
    "max": max,
    "min": min,
    "sort": sorted,
    "upper": str.upper,
}


def inja_template(static: Static) -> Callable[[object], str]:
    import jinja2
    from jinja2 import nodes

    environment = _environment()
    try:
        tree = environment.parse(static.text())
        if any(tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends))):
            raise ProgramError("a template cannot read another file", fix="paste that file's text in")
        for loop in tree.find_all(nodes.For):
            if isinstance(loop.target, nodes.Tuple):
                loop.iter = nodes.Filter(loop.iter, "items", [], [], None, None, lineno=loop.lineno)
        for call in tree.find_all(nodes.Call):
            # In Inja, a function and a field of the data may share a name.
            if isinstance(call.node, nodes.Name) and call.node.name + _FUNCTION in environment.globals:
                call.node.name += _FUNCTION
        template = environment.from_string(tree.set_environment(environment))
    except jinja2.TemplateSyntaxError as error:
        raise ProgramError(f"the template is not valid, at its line {error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise ProgramError("the template is nested too deeply") from None

    def run(argument: object) -> str:
        try:
            data = json.loads(expect_text(argument))
        except json.JSONDecodeError as error:
            raise RunError(f"the argument is not JSON: {error}") from None
        if not isinstance(data, dict):
            raise RunError("the argument is not a JSON object", fix='pass {"name": ...}')
        pieces, size = [], 0
        for piece in template.generate(data):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_OUTPUT:
                raise RunError(f"the template has written more than {MAX_OUTPUT:,} characters")
        return "".join(pieces)

    return run


def _show(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True, default=str)


def _environment() -> Any:
    from jinja2 import StrictUndefined
    from jinja2.runtime import LoopContext
    from jinja2.sandbox import SandboxedEnvironment, safe_range

    class DataOnly(SandboxedEnvironment):
        """A template sees JSON data, and no attribute of any Python object."""

        intercepted_binops = frozenset(_ARITHMETIC)

        def getitem(self, owner: Any, key: Any) -> Any:
            if isinstance(owner, LoopContext) and key in _LOOP:
                return getattr(owner, _LOOP[key])
            if isinstance(owner, dict) and key in owner:
                return owner[key]
            if isinstance(owner, list) and isinstance(key, int) and 0 <= key < len(owner):
                return owner[key]
            return owner if isinstance(owner, StrictUndefined) else self.undefined(f"there is no field {key!r}")

        def getattr(self, owner: Any, attribute: str) -> Any:
            return self.getitem(owner, attribute)

        def call_binop(self, context: Any, symbol: str, left: Any, right: Any) -> Any:
            if not (isinstance(left, int | float) and isinstance(right, int | float)):
                raise RunError(f"{symbol} takes two numbers")
            if max(abs(left), abs(right)) > 2**63 or (symbol == "**" and abs(right) > 1024):
                raise RunError(f"the numbers are too large for {symbol}")
            return _ARITHMETIC[symbol](left, right)

    environment = DataOnly(
        undefined=StrictUndefined, finalize=_show, keep_trailing_newline=True, line_statement_prefix="##"
    )
    environment.filters = {"items": lambda mapping: sorted(mapping.items())}
    environment.globals = {name + _FUNCTION: function for name, function in {**_FUNCTIONS, "range": safe_range}.items()}
    return environment
