"""Train digit_addition.tl on scikit-learn's digits, and test it on images that were in no pair."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

import einlog


class Task(NamedTuple):
    pixels: np.ndarray
    digits: np.ndarray
    pairs: np.ndarray
    held_out: np.ndarray


def make_task(pairs=2000):
    pixels, digits = load_digits(return_X_y=True)
    generator = np.random.default_rng(0)
    held_out, seen = np.split(generator.permutation(len(digits)), [len(digits) // 4])
    return Task((pixels / 16).astype(np.float32), digits, generator.choice(seen, (pairs, 2)), held_out)


def read_digits(task, seed=0):
    """The digit that the trained program reads in each image."""
    first, second = task.pairs.T.tolist()
    inputs = {
        "Pixels": task.pixels,
        "First": list(enumerate(first)),
        "Second": list(enumerate(second)),
        "Total": list(enumerate(task.digits[task.pairs].sum(1).tolist())),
    }
    program = einlog.load(Path(__file__).with_suffix(".tl"))
    return np.array([digit for _, digit in sorted(program.run(inputs, outputs=["Reads"], seed=seed)["Reads"])])


def accuracy_of(task, read):
    return float((read == task.digits)[task.held_out].mean())


if __name__ == "__main__":
    task = make_task()
    print(f"{accuracy_of(task, read_digits(task)):.1%} of held-out digits read correctly")
