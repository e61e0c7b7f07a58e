"""Continue a text with gpt2.tl: python gpt2.py "The capital of France is" """

import shutil
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

import einlog

MODEL = "distilbert/distilgpt2"


def load_gpt2(folder):
    """The program as a module. It reads its weights from its own folder, so both are put in this one."""
    (folder / "model.safetensors").symlink_to(hf_hub_download(MODEL, "model.safetensors"))
    return einlog.load(shutil.copy(Path(__file__).with_suffix(".tl"), folder)).module().eval()


if __name__ == "__main__":
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer.encode(" ".join(sys.argv[1:]) or "The capital of France is")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        model = load_gpt2(Path(folder))
        for _ in range(10):
            logits = model({"Text": list(enumerate(tokens))}, outputs=["Logit"])["Logit"]
            tokens.append(int(logits[-1].argmax()))
    print(tokenizer.decode(tokens))
