"""Fuzz the parser, the printer and the formatter. Needs `pip install atheris`.

    mkdir corpus && cp tests/conformance/cases/*.tl corpus
    python tests/fuzz/fuzz_program.py corpus -max_total_time=120 -max_len=200

Only an EinlogError may come out of the parser, and what parses must survive printing and formatting.
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["einlog.syntax"]):
    from einlog.diagnostics import EinlogError
    from einlog.syntax.formatter import format_source
    from einlog.syntax.parser import parse, parse_query
    from einlog.syntax.printer import show


def check(data):
    source = data.decode(errors="ignore")
    with contextlib.suppress(EinlogError):
        parse_query(source)
    try:
        statements = parse(source)
    except EinlogError as error:
        assert error.span
        assert str(error)
        return
    assert parse("\n".join(map(show, statements))) == statements
    formatted = format_source(source)
    assert format_source(formatted) == formatted


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
