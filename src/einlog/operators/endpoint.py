"""A model behind any server that speaks OpenAI's API."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from einlog.diagnostics import EinlogError, EinlogWarning, RunError
from einlog.operators import http
from einlog.operators.model import Model, Vectors, check_settings
from einlog.operators.operator import brief

_TEXTS_A_REQUEST = 32
"""OpenAI takes 300,000 tokens in a request and 8,192 in a text, so this many always fit."""


@dataclass(frozen=True)
class Endpoint(Model):
    """`url` is the API's base, as in http://localhost:8000/v1. A key is sent only if `key_variable` names one."""

    url: str
    model: str
    _: KW_ONLY
    key_variable: str | None = None
    timeout: float = 120
    retries: int = 3

    def __post_init__(self) -> None:
        http.split_url(self.url)
        if not 0 < self.timeout < math.inf or self.retries < 0:
            raise EinlogError("an endpoint needs a timeout above 0, and 0 or more retries")

    def generate(self, prompt: str, **settings: Any) -> str:
        check_settings(settings)
        limited = "max_tokens" in settings
        if limited and http.split_url(self.url).hostname == "api.openai.com":
            # OpenAI's reasoning models refuse the old name, and many other servers do not know the new one.
            settings["max_completion_tokens"] = settings.pop("max_tokens")
        with self._post("chat/completions", {"messages": [{"role": "user", "content": prompt}], **settings}) as reply:
            choice = reply["choices"][0]
            content, refusal = choice["message"].get("content"), choice["message"].get("refusal")
            ending = choice.get("finish_reason")
        if refusal or ending == "content_filter" or not isinstance(content, str):
            raise RunError(f"the model {self.model} gave no answer: {brief(refusal or ending)}")
        if ending == "length" and not limited:
            cause = f"the reply of {self.model} was cut off at the server's limit"
            warnings.warn(EinlogWarning(cause, fix="set max_tokens"), stacklevel=2)
        return content

    def _encode(self, texts: Sequence[str]) -> Vectors:
        blocks: list[Vectors] = []
        for start in range(0, len(texts), _TEXTS_A_REQUEST):
            batch = list(texts[start : start + _TEXTS_A_REQUEST])
            with self._post("embeddings", {"input": batch, "encoding_format": "float"}) as reply:
                items = sorted(reply["data"], key=lambda item: item["index"])
                block = np.array([item["embedding"] for item in items], np.float32)
                in_order = [item["index"] for item in items] == list(range(len(batch)))
                if not (in_order and block.ndim == 2 and block.size and np.isfinite(block).all()):
                    raise ValueError
                if blocks and block.shape[1] != blocks[0].shape[1]:
                    raise ValueError
            blocks.append(block)
        return np.concatenate(blocks)

    @contextmanager
    def _post(self, path: str, body: dict[str, Any]) -> Iterator[Any]:
        """The reply as JSON. Failing to find a field in it is the server's fault."""
        base = http.split_url(self.url)
        url = base._replace(path=f"{base.path.rstrip('/')}/{path}").geturl()
        key = http.read_key(self.key_variable) if self.key_variable else ""
        data = json.dumps({"model": self.model, **body}).encode()
        text = http.request(url, data, key, timeout=self.timeout, retries=self.retries)
        try:
            yield json.loads(text)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            said = brief(text.replace(key, "[key]") if key else text)
            raise RunError(
                f"{http.shown(url)} did not answer as OpenAI's API does: {said}",
                fix="check the address, which usually ends in /v1, and the model's name",
            ) from None
