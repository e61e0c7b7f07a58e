"""Encoding a column of short texts by hashing their bytes in NumPy, so that only the distinct ones become strings."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from einlog.data.columns import Column

_LONGEST = 96
_FEWEST = 2000
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def encode_lines(data: bytes, width: int, picked: Iterable[int]) -> list[Column] | None:
    """Some columns of a table that has one cell a line, as `cells.encode` gives them; `None` where that is better."""
    padded = data + b"\n" + bytes(_LONGEST + 8)
    ends = np.flatnonzero(np.frombuffer(padded, np.uint8) == ord("\n"))
    starts = np.concatenate([[0], ends[:-1] + 1])
    lengths = ends - starts
    if len(ends) < _FEWEST or lengths.max() > _LONGEST or b"\0" in data:
        return None
    eights: NDArray[np.uint64] = np.ndarray((len(padded) - 7,), "<u8", padded, strides=(1,))  # One from every byte.
    columns = [_encode(eights, starts[place::width].copy(), lengths[place::width].copy()) for place in picked]
    return None if None in columns else [column for column in columns if column is not None]


def _encode(eights: NDArray[np.uint64], starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> Column | None:
    count, hashes, words = len(starts), np.zeros(len(starts), np.uint64), []
    for offset in range(0, max(1, int(lengths.max())), 8):
        words.append(eights[starts + offset] & _LOW_BYTES[np.clip(lengths - offset, 0, 8)])
        hashes = (hashes ^ words[-1]) * _ODD
        hashes = (hashes ^ (hashes >> np.uint64(32))) * _ODD
    # With each row's number in the low bits, one sort groups equal hashes and puts the earliest row first.
    bits = np.uint64(count.bit_length())
    tagged = np.sort((hashes >> bits << bits) | np.arange(count, dtype=np.uint64))
    order, hashes = (tagged & ((np.uint64(1) << bits) - np.uint64(1))).astype(np.int64), tagged >> bits
    leads = np.concatenate([[True], hashes[1:] != hashes[:-1]])
    earliest = np.empty(count, np.int64)
    earliest[order] = order[leads][np.cumsum(leads) - 1]
    if any((word[earliest] != word).any() for word in words):
        return None  # Two texts share a hash.
    new = earliest == np.arange(count)
    table = np.stack([*(word[new] for word in words), np.full(int(new.sum()), ord("\n"), np.uint64)], 1)
    keys = table.astype("<u8", copy=False).tobytes().translate(None, b"\0").decode().split("\n")[:-1]
    return Column(np.fromiter(keys, object, len(keys)), (np.cumsum(new, dtype=np.int32) - 1)[earliest])
