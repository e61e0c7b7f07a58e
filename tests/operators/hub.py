"""Real models for tests, each loaded once."""

from functools import cache

import pytest

from einlog.operators.models import HuggingFace

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
FLAN = "google/flan-t5-small"


@cache
def pretrained(name):
    """Only a failed download skips. A model that is here and does not load fails its test."""
    pytest.importorskip("transformers")
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "model.safetensors")
    except Exception as error:
        pytest.skip(f"cannot download {name}: {type(error).__name__}")
    return HuggingFace(name)
