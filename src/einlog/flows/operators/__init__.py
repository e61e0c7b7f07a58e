"""The built-in operators of flows. None is special: each is an entry of this table."""

from collections.abc import Mapping
from types import MappingProxyType

from einlog.flows.checker import FlowOperator
from einlog.flows.operators import control, facts, host, inja, programs, text

OPERATORS: Mapping[str, FlowOperator] = MappingProxyType(
    {
        "conditional": FlowOperator(control.conditional, "[then, else]"),
        "fallback": FlowOperator(control.fallback, "[function, ...]"),
        "repeat": FlowOperator(control.repeat, "[times, function]"),
        "while": FlowOperator(control.while_loop, "[condition, function]"),
        "serial_chain": FlowOperator(control.serial_chain, "[function, ...]"),
        "breakable_chain": FlowOperator(control.breakable_chain, "[function, ...]"),
        "repeated_conditional_chain": FlowOperator(control.repeated_conditional_chain, "[rounds, function, ...]"),
        "parallel_map": FlowOperator(control.parallel_map, "function"),
        "delegate": FlowOperator(control.delegate, "[environment, flow]"),
        "logical_not": FlowOperator(control.logical_not),
        "logger": FlowOperator(text.logger),
        "regex_partial_match": FlowOperator(text.regex_partial_match, "pattern"),
        "prompt_template": FlowOperator(text.prompt_template, "text"),
        "prompt_template_with_parameters": FlowOperator(text.prompt_template_with_parameters, "[text, [name, ...]]"),
        "inja_template": FlowOperator(inja.inja_template, "template"),
        "custom_function": FlowOperator(host.custom_function, "name"),
        "model_inference": FlowOperator(host.model_inference, "model URI"),
        "model_inference_with_config": FlowOperator(host.model_inference_with_config, "[model URI, settings]"),
        "rest_call": FlowOperator(host.rest_call, "[method, URL, key]"),
        "wolfram_alpha": FlowOperator(host.unsupported),
        "confidential_computation": FlowOperator(host.unsupported),
        "einlog.embed": FlowOperator(host.embed, "model URI"),
        "einlog.classify": FlowOperator(host.classify, "model URI"),
        "einlog.program": FlowOperator(programs.program, "[program, [output, ...]]"),
        "einlog.check": FlowOperator(programs.check, "[program, relation]"),
        "einlog.explain": FlowOperator(programs.explain, "[program, relation]"),
        "einlog.parse_facts": FlowOperator(facts.parse_facts, "{relation: [kind, ...], ...}"),
    }
)
