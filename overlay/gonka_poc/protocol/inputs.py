"""Lays the inputs of a step's nonces out as windows onto vectors of normal numbers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gonka_poc.protocol.seeds import words


class InputRows(NamedTuple):
    """`length` rows of a step from `first_row` on, which hold a nonce's input from `first_position` on."""

    text: str
    seq_len: int
    stronger_rng: bool
    first_row: int
    first_position: int
    length: int


class Window(NamedTuple):
    """Elements `start` to `start + size` of normal(seed, length)."""

    start: int
    size: int
    length: int


@dataclass
class Run:
    """The same window for each seed, one after another from element `offset` of the step."""

    offset: int
    window: Window
    seeds: list[int]

    @property
    def end(self) -> int:
        return self.offset + len(self.seeds) * self.window.size


def _pieces(rows: InputRows, hidden_size: int) -> Iterator[Run]:
    total = rows.seq_len * hidden_size
    piece = math.ceil(total / 8) if rows.stronger_rng else total
    first, stop = rows.first_position * hidden_size, (rows.first_position + rows.length) * hidden_size
    for begin, seed in zip(range(0, total, piece), words(rows.text), strict=False):
        low, high = max(first, begin), min(stop, begin + piece, total)
        if low < high:
            window = Window(low - begin, high - low, min(piece, total - begin))
            yield Run(rows.first_row * hidden_size + low - first, window, [seed])


def input_runs(step: Iterable[InputRows], hidden_size: int) -> list[Run]:
    """Whole nonces of one challenge make a single run, unless `stronger_rng` cuts them into unequal pieces."""
    runs: list[Run] = []
    for rows in step:
        for piece in _pieces(rows, hidden_size):
            if runs and (runs[-1].end, runs[-1].window) == (piece.offset, piece.window):
                runs[-1].seeds += piece.seeds
            else:
                runs.append(piece)
    return runs
