"""What local and remote language models have in common."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einlog.diagnostics import EinlogError, RunError, did_you_mean
from einlog.operators.operator import brief

Vectors = NDArray[np.float32]

_SETTINGS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "max_tokens": ("a whole number above 0", lambda value: type(value) is int and value > 0),
    "temperature": ("a number, 0 or more", lambda value: type(value) in (int, float) and 0 <= value < math.inf),
    "top_p": ("a number above 0, up to 1", lambda value: type(value) in (int, float) and 0 < value <= 1),
}


class Model(ABC):
    """`embed` and `similarity` take batches, so a program can call them: `Operator(model.similarity)`."""

    @abstractmethod
    def generate(self, prompt: str, **settings: Any) -> str:
        """The reply to a prompt. The settings are `max_tokens`, `temperature` and `top_p`."""

    @abstractmethod
    def _encode(self, texts: Sequence[str]) -> Vectors:
        """A vector for each of one or more distinct texts."""

    def embed(self, texts: Iterable[str]) -> Vectors:
        """A vector of length 1 for each text. The model sees each distinct text once."""
        vectors, rows = self._embed_distinct(as_texts(texts))
        return vectors[rows]

    def similarity(self, first: Iterable[str], second: Iterable[str]) -> Vectors:
        """The cosine of each pair of texts."""
        left, right = as_texts(first), as_texts(second)
        if len(left) != len(right):
            raise RunError(f"{len(left)} texts cannot be paired with {len(right)}")
        vectors, rows = self._embed_distinct(left + right)
        pairs, cosines = rows.reshape(2, -1), np.empty(len(left), np.float32)
        # There can be many more pairs than texts, so their vectors are never all gathered at once.
        for start in range(0, len(left), 8192):
            cosines[start : start + 8192] = np.vecdot(*vectors[pairs[:, start : start + 8192]])
        return cosines

    def _embed_distinct(self, texts: Sequence[str]) -> tuple[Vectors, NDArray[np.intp]]:
        distinct, rows = number_distinct(texts)
        vectors = self._encode(distinct) if distinct else np.empty((0, 0), np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32), rows


def number_distinct(texts: Sequence[str]) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct texts, and which of them each text is."""
    numbers: dict[str, int] = {}
    rows = np.fromiter((numbers.setdefault(text, len(numbers)) for text in texts), np.intp, len(texts))
    return list(numbers), rows


def as_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise RunError(
            f"the model takes a batch of texts, but got the one string {brief(texts)}",
            fix="pass a list; for a program, wrap the method as Operator(model.method)",
        )
    listed = list(texts)
    if odd := [text for text in listed if not isinstance(text, str)]:
        raise RunError(f"the model takes strings, but got {brief(odd[0])}")
    return listed


def check_settings(settings: Mapping[str, object]) -> None:
    for name, value in settings.items():
        if name not in _SETTINGS:
            fix = did_you_mean(name, _SETTINGS) or f"use {', '.join(_SETTINGS)}"
            raise EinlogError(f"a model has no setting {name!r}", fix=fix)
        wanted, fits = _SETTINGS[name]
        if not fits(value):
            raise EinlogError(f"the setting {name} must be {wanted}, but is {brief(value)}")
