"""Hashing a column's bytes gives exactly what a dictionary of its strings gives."""

from random import Random

import numpy as np
import pytest

from einlog.data.files import hashing
from einlog.data.files.cells import encode


def cells(seed):
    random = Random(seed)
    words = ["".join(random.choices("ab é𝄞7", k=random.randrange(20))) for _ in range(900)]
    return random.choices(words, k=3000)


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_a_dictionary(seed):
    texts = cells(seed)
    for place, column in zip((2, 0), hashing.encode_lines("\n".join(texts).encode(), 3, (2, 0)), strict=True):
        expected = encode(texts[place::3])
        assert (column.keys.tolist(), column.rows.tolist()) == (expected.keys.tolist(), expected.rows.tolist())


def test_a_collision_is_noticed(monkeypatch):
    monkeypatch.setattr(hashing, "_ODD", np.uint64(0))
    assert hashing.encode_lines("\n".join(cells(0)).encode(), 1, (0,)) is None
