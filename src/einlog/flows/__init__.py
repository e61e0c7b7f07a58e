"""Flows: small functional programs that compose models, Python functions and Einlog programs."""

from einlog.flows.builder import Flow, load, operator, trace
from einlog.flows.checker import FlowOperator, Static
from einlog.flows.media import Media
from einlog.flows.operators import OPERATORS
from einlog.flows.records import Record
from einlog.flows.runtime import Runtime
from einlog.flows.shorthands import (
    breakable_chain,
    check,
    classify,
    conditional,
    custom_function,
    delegate,
    embed,
    explain,
    fallback,
    inja_template,
    logger,
    logical_not,
    model_inference,
    parallel_map,
    parse_facts,
    program,
    prompt_template,
    regex_partial_match,
    repeat,
    repeated_conditional_chain,
    rest_call,
    serial_chain,
    while_loop,
)

__all__ = [
    "OPERATORS",
    "Flow",
    "FlowOperator",
    "Media",
    "Record",
    "Runtime",
    "Static",
    "breakable_chain",
    "check",
    "classify",
    "conditional",
    "custom_function",
    "delegate",
    "embed",
    "explain",
    "fallback",
    "inja_template",
    "load",
    "logger",
    "logical_not",
    "model_inference",
    "operator",
    "parallel_map",
    "parse_facts",
    "program",
    "prompt_template",
    "regex_partial_match",
    "repeat",
    "repeated_conditional_chain",
    "rest_call",
    "serial_chain",
    "trace",
    "while_loop",
]
