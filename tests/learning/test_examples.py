import runpy
from pathlib import Path

import pytest
import torch

import einlog

EXAMPLES = Path(__file__).parents[2] / "examples" / "learning"
NEED_DATA = {"gcn", "gpt2", "digit_addition"}


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.tl")} - NEED_DATA))
def test_an_example_learns_its_task(name):
    assert float(einlog.load(EXAMPLES / f"{name}.tl").run(threads=1)["Accuracy"]) > 0.9


def test_the_graph_convolutional_network_on_cora(shared):
    files = {"Cites": "edges", "Uses": "words", "Label": "labels", "Split": "split"}
    inputs = {name: shared / "data" / "cora" / f"{file}.tsv" for name, file in files.items()}
    assert float(einlog.load(EXAMPLES / "gcn.tl").run(inputs, threads=1)["Accuracy"]) > 0.79


def test_digits_are_learned_from_their_sums():
    example = runpy.run_path(EXAMPLES / "digit_addition.py")
    task = example["make_task"]()
    assert example["accuracy_of"](task, example["read_digits"](task)) > 0.96


def test_gpt2_gives_the_logits_of_transformers(tmp_path):
    transformers = pytest.importorskip("transformers")
    example = runpy.run_path(EXAMPLES / "gpt2.py")
    try:
        for file in ("model.safetensors", "config.json"):
            example["hf_hub_download"](example["MODEL"], file)
    except Exception as error:
        pytest.skip(f"cannot download {example['MODEL']}: {type(error).__name__}")
    tokens = [464, 3139, 286, 4881, 318, 464]
    with torch.no_grad():
        found = example["load_gpt2"](tmp_path)({"Text": list(enumerate(tokens))}, outputs=["Logit"])["Logit"]
        expected = transformers.GPT2LMHeadModel.from_pretrained(example["MODEL"])(torch.tensor([tokens])).logits[0]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
