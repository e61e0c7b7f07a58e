"""Results, kept in the form that the kernels left them in until their rows are asked for."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einlog.backends.sparse.crew import Words, address, fill
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native import library
from einlog.backends.sparse.spaces import Space
from einlog.backends.sparse.storage import CHUNK, Heaps, Trie, Tries
from einlog.data.columns import Codes
from einlog.data.tensors import Exchange, Tensor
from einlog.ir.statistics import Statistics


class Compressed(Tensor):
    """`indexes` keeps what is derived from the entries. The shape in its statistics is only an upper bound."""

    home = "sparse"

    def __init__(self, rank: int, entries: int, dtype: np.dtype[Any] | None = None) -> None:
        self.rank, self._entries, self.dtype = rank, entries, dtype
        self.indexes: dict[object, Any] = {}

    @abstractmethod
    def limits(self, position: int) -> tuple[int, int]:
        """Bounds on the codes at a position, of a tensor that has entries."""

    @abstractmethod
    def permuted(self, positions: Sequence[int]) -> Compressed:
        """The tensor whose position i is this one's `positions[i]`."""

    @abstractmethod
    def _parts(self, position: int = -1, code: int = 0) -> Iterator[Exchange]:
        """The entries, or those with one code at one position."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is in the exchange form, since this one's memory is reached by address."""
        whole = self.exchange()
        return Exchange.of, (whole.codes, whole.values)

    def count(self) -> int:
        return self._entries

    def chunks(self) -> Iterator[Exchange]:
        return self._parts() if self._entries > CHUNK else iter([self.exchange()])

    def runs(self, position: int) -> Iterator[Exchange]:
        """Chunks in which neighbouring entries tend to differ only at one position."""
        return self.chunks()

    def where(self, position: int, code: int) -> Tensor:
        if "exchange" in self.indexes:
            return self
        parts = list(self._parts(position, code))
        return self._joined(parts, sum(part.rows for part in parts))

    def exchange(self) -> Exchange:
        if "exchange" not in self.indexes:
            self.indexes["exchange"] = self._joined(self._parts(), self._entries)
        whole: Exchange = self.indexes["exchange"]
        return whole

    def statistics(self) -> Statistics:
        limits = [self.limits(position) if self._entries else (0, -1) for position in range(self.rank)]
        shape = tuple(high - min(0, low) + 1 for low, high in limits)
        return Statistics(shape, self._entries, tuple(range(self.rank)), self.dtype is None, self.home)

    def _joined(self, parts: Iterable[Exchange], rows: int) -> Exchange:
        codes = tuple(np.empty(rows, np.int64) for _ in range(self.rank))
        values, at = None if self.dtype is None else np.empty(rows, self.dtype), 0
        for part in parts:
            for whole, column in zip(codes, part.codes, strict=True):
                whole[at : at + part.rows] = column
            if values is not None:
                values[at : at + part.rows] = part.values
            at += part.rows
        return Exchange.of(codes, values)


class Rows(Compressed):
    """A relation in a trie, whose column d is the position `order[d]`. `spaces` is by position."""

    def __init__(self, trie: Trie, order: tuple[int, ...], spaces: Sequence[Space]) -> None:
        super().__init__(len(order), trie.count())
        self.trie, self.order, self.spaces = trie, order, tuple(spaces)
        if all(space.codes is None for space in spaces):
            self.indexes["tries"] = Tries({order: trie})

    def limits(self, position: int) -> tuple[int, int]:
        return self.spaces[position].limits()

    def permuted(self, positions: Sequence[int]) -> Rows:
        order = tuple(positions.index(position) for position in self.order)
        return Rows(self.trie, order, [self.spaces[position] for position in positions])

    def _parts(self, position: int = -1, code: int = 0) -> Iterator[Exchange]:
        key = 0 if position < 0 else self.spaces[position].find(code)
        if key is None:
            return
        for keys in self.trie.columns(-1 if position < 0 else self.order.index(position), key):
            yield Exchange.of(tuple(space.decode(keys[self.order.index(at)]) for at, space in enumerate(self.spaces)))


@dataclass(frozen=True, slots=True)
class Reached:
    """What a search left: a tile for each batch of lanes, in `heaps`. A distance times `sign` is a value."""

    tiles: Words
    heaps: Heaps
    sign: int
    dtype: np.dtype[Any] | None


@dataclass(frozen=True, slots=True)
class Labels:
    """The codes, by position, that the lanes and a tensor's `own` nodes stand for."""

    lanes: Mapping[int, Codes]
    nodes: Mapping[int, Codes]
    own: range


class Tiles(Compressed):
    """The pairs of a lane and a node that a search reached."""

    def __init__(self, reached: Reached, labels: Labels, entries: int) -> None:
        super().__init__(len(labels.lanes) + len(labels.nodes), entries, reached.dtype)
        self._reached, self._labels = reached, labels

    def limits(self, position: int) -> tuple[int, int]:
        labels = self._labels
        codes = labels.lanes[position] if position in labels.lanes else labels.nodes[position]
        return int(codes.min()), int(codes.max())

    def permuted(self, positions: Sequence[int]) -> Tiles:
        lanes, nodes = (
            {positions.index(position): codes for position, codes in side.items()}
            for side in (self._labels.lanes, self._labels.nodes)
        )
        return Tiles(self._reached, replace(self._labels, lanes=lanes, nodes=nodes), self._entries)

    def runs(self, position: int) -> Iterator[Exchange]:
        return self._parts(by_lane=self.dtype is None and position in self._labels.nodes)

    def _wanted_lanes(self, position: int, code: int) -> Words:
        if position not in self._labels.lanes:
            return np.full(len(self._reached.tiles), -1, np.int64)
        chosen, lanes = (
            np.flatnonzero(self._labels.lanes[position] == code),
            np.zeros(len(self._reached.tiles), np.int64),
        )
        if self.dtype is None:
            np.bitwise_or.at(lanes, chosen >> 6, 1 << (chosen & 63))
        else:
            lanes[chosen] = 1
        return lanes

    def _parts(self, position: int = -1, code: int = 0, by_lane: bool = False) -> Iterator[Exchange]:
        reached, labels, room = self._reached, self._labels, min(self._entries, CHUNK) + 64
        fields: dict[int, int | NDArray[Any]] = {
            L.SPREAD_TILES: reached.tiles,
            L.BATCH_END: len(reached.tiles),
            L.FIRST_NODE: labels.own.start,
            L.END_NODE: labels.own.stop,
            L.WANTED_LANES: self._wanted_lanes(position, code),
            L.WANTED_NODES: (labels.nodes[position] == code).astype(np.int32) if position in labels.nodes else 0,
            L.BY_LANE: by_lane,
            L.VALUED: bool(reached.sign),
        }
        state = fill(np.zeros(L.SPREAD_SIZE, np.int64), fields)
        out = np.empty((3, room), np.int64)
        while found := library.call(L.SPREAD, address(state), address(out), room):
            lanes, nodes, words = out[:, :found]
            codes = (
                labels.lanes[at][lanes] if at in labels.lanes else labels.nodes[at][nodes] for at in range(self.rank)
            )
            values = None if self.dtype is None else (words.view(np.float64) * reached.sign + 0.0).astype(self.dtype)
            yield Exchange.of(tuple(codes), values)
