"""A builder for each built-in operator. Where one takes a function, a Python function is traced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from einlog.flows.builder import Flow, operator, trace_branch


def conditional(condition: object, then: object, otherwise: object) -> Flow:
    """The value of one branch. Write a branch that calls anything as `lambda: ...`."""
    return operator("conditional", {"then": trace_branch(then), "else": trace_branch(otherwise)})(condition)


def fallback(*candidates: object) -> Flow:
    return operator("fallback", candidates)


def repeat(times: int, body: object) -> Flow:
    return operator("repeat", [times, body])


def while_loop(condition: object, body: object) -> Flow:
    return operator("while", [condition, body])


def serial_chain(*steps: object) -> Flow:
    return operator("serial_chain", steps)


def breakable_chain(*steps: object) -> Flow:
    return operator("breakable_chain", steps)


def repeated_conditional_chain(rounds: int, *steps: object) -> Flow:
    return operator("repeated_conditional_chain", [rounds, *steps])


def parallel_map(function: object) -> Flow:
    return operator("parallel_map", function)


def logical_not() -> Flow:
    return operator("logical_not")


def logger() -> Flow:
    return operator("logger")


def regex_partial_match(pattern: str) -> Flow:
    return operator("regex_partial_match", pattern)


def prompt_template(text: str, names: Sequence[str] | None = None) -> Flow:
    """With `names`, the template is filled by position."""
    if names is None:
        return operator("prompt_template", text)
    return operator("prompt_template_with_parameters", [text, names])


def inja_template(template: str) -> Flow:
    return operator("inja_template", template)


def custom_function(name: str) -> Flow:
    return operator("custom_function", name)


def model_inference(model: str, **settings: object) -> Flow:
    if settings:
        return operator("model_inference_with_config", [model, settings])
    return operator("model_inference", model)


def rest_call(method: str, url: str) -> Flow:
    return operator("rest_call", [method, url, ""])


def delegate(environment: str, flow: object) -> Flow:
    return operator("delegate", [environment, flow])


def embed(model: str) -> Flow:
    return operator("einlog.embed", model)


def classify(model: str) -> Flow:
    return operator("einlog.classify", model)


def program(source: object, outputs: str | Sequence[str]) -> Flow:
    """`source` is a program's text, or a compiled program, which cannot be saved."""
    return operator("einlog.program", [source, [outputs] if isinstance(outputs, str) else outputs])


def check(source: object, relation: str) -> Flow:
    return operator("einlog.check", [source, relation])


def explain(source: object, relation: str) -> Flow:
    return operator("einlog.explain", [source, relation])


def parse_facts(relations: Mapping[str, Sequence[str]]) -> Flow:
    """Each relation lists the kinds of its keys: "string", "integer" or "float"."""
    return operator("einlog.parse_facts", relations)
