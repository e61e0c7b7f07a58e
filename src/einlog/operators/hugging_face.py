"""A Hugging Face model that runs in this process, loaded when it is first used."""

from __future__ import annotations

import json
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from einlog.diagnostics import EinlogWarning, RunError, did_you_mean, missing_extra
from einlog.operators.model import Model, Vectors, as_texts, check_settings, number_distinct

Task = Literal["generate", "embed", "classify"]

_BATCH = 64
_MAX_TOKENS = 256
_LOADING = threading.Lock()
"""Transformers imports its parts lazily and patches torch while it loads, so two threads must not load at once."""


@dataclass(frozen=True)
class _Loaded:
    tokenizer: Any
    network: Any
    max_length: int
    pooling: str = "mean"


class HuggingFace(Model):
    """A model by its name on the hub, or a folder. Only safetensors weights load, and none of a model's own code."""

    def __init__(self, name: str | os.PathLike[str], *, device: str = "cpu") -> None:
        self.name, self.device = os.fspath(name), device
        self._loaded: dict[Task, _Loaded] = {}
        # A fast tokenizer keeps its padding and truncation as state.
        self._in_use = threading.Lock()

    def __repr__(self) -> str:
        return f"HuggingFace({self.name!r})"

    def generate(self, prompt: str, **settings: Any) -> str:
        """Greedy unless `temperature` is above 0. A chat model gets the prompt as a user's message."""
        check_settings(settings)
        loaded = self._load("generate")
        tokenizer, network = loaded.tokenizer, loaded.network
        with self._in_use:
            if tokenizer.chat_template:
                messages = [{"role": "user", "content": prompt}]
                prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
            tokens = tokenizer(
                prompt, add_special_tokens=not tokenizer.chat_template, return_tensors="pt", verbose=False
            )
            length = tokens["input_ids"].shape[1]
            echoed = 0 if network.config.is_encoder_decoder else length
            if not 0 < length < loaded.max_length:
                raise RunError(f"the prompt has {length} tokens, and {self.name} takes 1 to {loaded.max_length - 1}")
            limit = min(settings.get("max_tokens", _MAX_TOKENS), loaded.max_length - echoed)
            sampling = {"temperature": float(settings.get("temperature", 0)), "top_p": settings.get("top_p", 1.0)}
            written = network.generate(
                input_ids=tokens["input_ids"].to(self.device),
                attention_mask=tokens["attention_mask"].to(self.device),
                max_new_tokens=limit,
                pad_token_id=tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id,
                do_sample=sampling["temperature"] > 0,
                **({**sampling, "top_k": 0} if sampling["temperature"] > 0 else {}),
            )[0, echoed or 1 :]
            reply = str(tokenizer.decode(written, skip_special_tokens=True))
        if len(written) >= limit != settings.get("max_tokens"):
            cause = f"the reply of {self.name} was cut off at {limit} tokens"
            warnings.warn(EinlogWarning(cause, fix="set max_tokens, or shorten the prompt"), stacklevel=2)
        return reply

    def classify(self, texts: Iterable[str]) -> list[str]:
        """The likeliest label of each text."""
        probabilities, labels = self._probabilities(as_texts(texts))
        return [labels[best] for best in probabilities.argmax(axis=1)]

    def probability(self, texts: Iterable[str], labels: Iterable[str]) -> Vectors:
        """How likely each text is to have the label that is paired with it."""
        probabilities, known = self._probabilities(as_texts(texts))
        asked = as_texts(labels)
        if len(asked) != len(probabilities):
            raise RunError(f"{len(probabilities)} texts cannot be paired with {len(asked)} labels")
        if unknown := sorted(set(asked) - set(known)):
            fix = did_you_mean(unknown[0], known) or f"use {', '.join(known[:20])}"
            raise RunError(f"{self.name} has no label {unknown[0]!r}", fix=fix)
        return probabilities[np.arange(len(asked)), np.array([known.index(label) for label in asked], np.intp)]

    def _probabilities(self, texts: list[str]) -> tuple[Vectors, list[str]]:
        loaded = self._load("classify")
        config = loaded.network.config
        labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        independent = len(labels) == 1 or config.problem_type == "multi_label_classification"
        distinct, rows = number_distinct(texts)
        if not distinct:
            return np.empty((0, len(labels)), np.float32), labels
        scores = self._forward(
            loaded, distinct, lambda out, _: out.logits.sigmoid() if independent else out.logits.softmax(1)
        )
        return scores[rows], labels

    def _encode(self, texts: Sequence[str]) -> Vectors:
        loaded = self._load("embed")

        def pool(output: Any, mask: Any) -> Any:
            states = output.last_hidden_state
            if loaded.pooling == "mean":
                return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
            position = mask.argmax(1) if loaded.pooling == "cls" else mask.cumsum(1).argmax(1)
            return states[range(len(states)), position]

        return self._forward(loaded, texts, pool)

    def _forward(self, loaded: _Loaded, texts: Sequence[str], finish: Callable[[Any, Any], Any]) -> Vectors:
        """Texts of like length share a batch, which saves padding."""
        import torch

        order: NDArray[np.intp] = np.argsort([len(text) for text in texts], kind="stable")
        size = _BATCH if loaded.tokenizer.pad_token is not None else 1
        blocks, cut = [], False
        with self._in_use, torch.inference_mode():
            for start in range(0, len(texts), size):
                batch = [texts[index] for index in order[start : start + size]]
                tokens = loaded.tokenizer(
                    batch, padding=size > 1, truncation=True, max_length=loaded.max_length, return_tensors="pt"
                ).to(self.device)
                if tokens["input_ids"].shape[1] == loaded.max_length:
                    cut |= max(map(len, loaded.tokenizer(batch, verbose=False)["input_ids"])) > loaded.max_length
                blocks.append(finish(loaded.network(**tokens), tokens["attention_mask"]).float().cpu().numpy())
        if cut:
            cause = f"{self.name} reads only the first {loaded.max_length} tokens of a text, and some are longer"
            warnings.warn(EinlogWarning(cause, fix="split the long texts"), stacklevel=2)
        return np.concatenate(blocks)[np.argsort(order)]

    def _load(self, task: Task) -> _Loaded:
        if task not in self._loaded:
            with _LOADING:
                if task not in self._loaded:
                    self._loaded[task] = _load(self.name, task, self.device)
        return self._loaded[task]


def _load(name: str, task: Task, device: str) -> _Loaded:
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError:
        raise missing_extra("a Hugging Face model", "models") from None
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kind = {
            "generate": "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM",
            "classify": "AutoModelForSequenceClassification",
            "embed": "AutoModel",
        }[task]
        network, report = getattr(transformers, kind).from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network = network.to(device).eval()
        pooling, length = _sentence_settings(name) if task == "embed" else ("mean", None)
    except RunError:
        raise
    except Exception as error:
        raise RunError(
            f"the model {name} does not load: {str(error).strip().partition(chr(10))[0][:300]}",
            fix="check its name or folder, the connection, and that it has safetensors weights",
        ) from error
    # Transformers fills missing weights with random numbers. Pooling here never uses BERT's own pooler.
    missing = sorted(key for key in report["missing_keys"] if task != "embed" or "pooler" not in key)
    if missing:
        raise RunError(f"the model {name} cannot {task}: it lacks {missing[0]}", fix="choose one trained for that")
    if task == "embed" and config.is_encoder_decoder:
        network = network.get_encoder()
    positions = getattr(config, "max_position_embeddings", None) or 2**20
    longest = positions if task == "generate" else min(length or tokenizer.model_max_length, positions)
    return _Loaded(tokenizer, network, longest, pooling)


def _sentence_settings(name: str) -> tuple[str, int | None]:
    """How a sentence-transformers model pools its tokens, and how many it reads. Any other model takes their mean."""
    pooling = "mean"
    for module in _read_json(name, "modules.json") or []:
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = _read_json(name, f"{module['path']}/config.json")
            chosen = [key.split("_", 2)[2] for key, on in config.items() if key.startswith("pooling_mode_") and on]
            pooling = str(config.get("pooling_mode") or "+".join(chosen)).removesuffix("_tokens").removesuffix("_token")
        if kind not in ("Transformer", "Pooling", "Normalize") or pooling not in ("mean", "cls", "lasttoken"):
            raise RunError(
                f"the model {name} has a {kind} layer that Einlog does not compute",
                fix='load it with sentence-transformers, and pass Operator(model.encode, "vector")',
            )
    return pooling, (_read_json(name, "sentence_bert_config.json") or {}).get("max_seq_length")


def _read_json(name: str, file: str) -> Any:
    """None if the model has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        path = Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        return json.loads(path.read_bytes())
    except (EntryNotFoundError, FileNotFoundError) as error:
        # Offline, a file that was never fetched must not pass for one that does not exist.
        if isinstance(error, LocalEntryNotFoundError) and try_to_load_from_cache(name, file) is None:
            raise
        return None
