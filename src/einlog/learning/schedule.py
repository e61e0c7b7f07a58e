"""What an objective asks for: how long to train, and with which optimiser."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from einlog.diagnostics import ProgramError, did_you_mean
from einlog.ir.graph import Objective

DEFAULT_STEPS = 1000
_STATEFUL_OPTIONS = ("amsgrad", "centered", "momentum")


def count_steps(objective: Objective, per_epoch: int) -> int:
    options = dict(objective.options)
    for name, value in options.items():
        if name not in ("steps", "epochs"):
            fix = did_you_mean(name, ("steps", "epochs"))
            fix = fix or f"give an optimiser's options inside its call: with {objective.optimiser}({name}=...)"
            raise ProgramError(f"{objective.direction} has no option {name}", objective.span, fix)
        if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0 or value % 1 != 0:
            raise ProgramError(
                f"{name} must be a whole number from 0, not {value!r}", objective.span, "write steps=200"
            )
    if len(options) > 1:
        raise ProgramError("steps and epochs both say how long to train", objective.span, "keep one of them")
    counts: dict[str, Any] = options
    return int(counts["epochs"]) * per_epoch if "epochs" in counts else int(counts.get("steps", DEFAULT_STEPS))


def state_kind(objective: Objective) -> str:
    """Names what the optimiser remembers between steps, which some of its options add to."""
    options = dict(objective.optimiser_options)
    return " ".join([objective.optimiser.lower(), *(name for name in _STATEFUL_OPTIONS if options.get(name))])


def make_optimiser(objective: Objective, parameters: Sequence[torch.Tensor]) -> torch.optim.Optimizer:
    kinds = {
        name.lower(): kind
        for name, kind in vars(torch.optim).items()
        if isinstance(kind, type) and issubclass(kind, torch.optim.Optimizer) and kind is not torch.optim.Optimizer
    }
    name = objective.optimiser.lower()
    if name not in kinds:
        fix = did_you_mean(name, kinds) or f"use one of {', '.join(sorted(kinds))}"
        raise ProgramError(f"PyTorch has no optimiser {objective.optimiser}", objective.span, fix)
    accepted = [option for option in inspect.signature(kinds[name]).parameters if option != "params"]
    options: dict[str, Any] = dict(objective.optimiser_options)
    for option in options.keys() - accepted:
        fix = did_you_mean(option, accepted) or f"it takes {', '.join(accepted)}"
        raise ProgramError(f"{objective.optimiser} has no option {option}", objective.span, fix)
    if name in ("adam", "adamw") and options.keys().isdisjoint(("fused", "foreach", "differentiable")):
        options["fused"] = all(parameter.device.type in ("cpu", "cuda") for parameter in parameters)
    if "betas" in options and isinstance(options["betas"], tuple):
        options["betas"] = tuple(float(beta) if isinstance(beta, int) else beta for beta in options["betas"])
    try:
        return kinds[name](parameters, **options)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise refusal(objective, error) from None


def refusal(objective: Objective, error: Exception) -> ProgramError:
    return ProgramError(
        f"the optimiser {objective.optimiser} refuses: {error}",
        objective.span,
        "change its options, or use another, as in `with adam(lr=0.01)`",
    )
