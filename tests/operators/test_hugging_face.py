import json
import sys

import numpy as np
import pytest
from operators.hub import FLAN, MINI_LM, pretrained

from einlog.diagnostics import EinlogError, EinlogWarning, RunError
from einlog.operators.models import HuggingFace

WORDS = ["[PAD]", "[UNK]", "a", "b", "c"]


@pytest.fixture
def saved(tmp_path):
    """Saves a tiny BERT or GPT-2 with random weights, and gives the network itself to compare with."""
    transformers = pytest.importorskip("transformers")
    import tokenizers
    import torch

    def save(kind):
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, "[UNK]"))
        words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]").save_pretrained(tmp_path)
        torch.manual_seed(0)
        network = getattr(transformers, kind)
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 8}
        labels = {"id2label": {0: "no", 1: "yes"}, "bos_token_id": None, "eos_token_id": None}
        network = network(network.config_class(vocab_size=5, initializer_range=1.0, **sizes, **labels)).eval()
        network.save_pretrained(tmp_path)
        return lambda text: network.requires_grad_(False)(torch.tensor([[WORDS.index(word) for word in text.split()]]))

    return save


def test_real_embeddings_follow_meaning():
    near, far = pretrained(MINI_LM).similarity(["a car", "a car"], ["an automobile", "a banana"])
    assert near > 0.7 > 0.5 > far


def test_a_real_model_generates():
    assert (
        pretrained(FLAN).generate("Translate to German: Thank you.", max_tokens=8).startswith(("Vielen Dank", "Danke"))
    )


def test_classification_matches_the_network_on_unpadded_texts(saved, tmp_path):
    network, texts = saved("BertForSequenceClassification"), ["a b c c", "b", "a b c c", "c a"]
    expected = [network(text).logits.softmax(1)[0, 1].item() for text in texts]
    model = HuggingFace(tmp_path)
    assert model.probability(texts, ["yes"] * 4) == pytest.approx(expected, abs=1e-4)
    assert model.classify(texts) == ["yes" if p > 0.5 else "no" for p in expected]
    with pytest.raises(RunError, match="no label 'YES'"):
        model.probability(["a"], ["YES"])
    with pytest.warns(EinlogWarning, match="only the first 8 tokens"):
        model.classify(["a " * 9])


@pytest.mark.parametrize(
    ("mode", "pool"),
    [("mean_tokens", lambda s: s.mean(0)), ("cls_token", lambda s: s[0]), ("lasttoken", lambda s: s[-1])],
)
def test_embedding_pools_as_the_model_says(saved, tmp_path, mode, pool):
    network, texts = saved("BertModel"), ["a b c c", "b a"]
    (tmp_path / "modules.json").write_text(json.dumps([{"type": "models.Pooling", "path": "pool"}]))
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool/config.json").write_text(
        json.dumps({f"pooling_mode_{mode}": True, "pooling_mode_max_tokens": False})
    )
    expected = np.array([pool(network(text).last_hidden_state[0]).numpy() for text in texts])
    assert HuggingFace(tmp_path).embed(texts) == pytest.approx(
        expected / np.linalg.norm(expected, axis=1)[:, None], abs=1e-4
    )


def test_a_model_is_not_used_for_what_it_cannot_do(saved, tmp_path):
    saved("BertModel")
    with pytest.raises(RunError, match="cannot classify: it lacks classifier"):
        HuggingFace(tmp_path).classify(["a"])
    (tmp_path / "modules.json").write_text(json.dumps([{"type": "models.Dense", "path": "dense"}]))
    with pytest.raises(RunError, match="a Dense layer"):
        HuggingFace(tmp_path).embed(["a"])


def test_a_causal_model_replies_without_the_prompt(saved, tmp_path):
    network, model = saved("GPT2LMHeadModel"), HuggingFace(tmp_path)
    following = WORDS[network("a b").logits[0, -1].argmax()]
    assert model.generate("a b", max_tokens=1) == following.replace("[PAD]", "")
    with pytest.warns(EinlogWarning, match="cut off at 6 tokens"):
        model.generate("a b", temperature=1)
    with pytest.raises(RunError, match="the prompt has 9 tokens"):
        model.generate("a " * 9)


def test_loading_waits_for_the_first_use(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    model = HuggingFace(tmp_path)
    with pytest.raises(RunError, match="does not load"):
        model.embed(["a"])
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(EinlogError, match=r"einlog\[models\]"):
        model.embed(["a"])
