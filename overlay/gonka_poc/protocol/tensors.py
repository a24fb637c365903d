"""The two large computations, which run on the model's device: seeded inputs and reflections.

Both work a block at a time, so their scratch space does not grow with the batch. Neither waits for the device.
"""

import math

import torch

from gonka_poc.protocol.draws import SMALLEST_UNIFORM
from gonka_poc.protocol.hashing import hash32
from gonka_poc.protocol.seeds import words

PAIRS_PER_BLOCK = 1 << 21
ELEMENTS_PER_BLOCK = 1 << 25


def _uniform(seed: int, first_key: int, count: int, device: torch.device) -> torch.Tensor:
    keys = torch.arange(first_key, first_key + count, dtype=torch.int64, device=device)
    return hash32(keys, seed).to(torch.float32) / 2.0**32


def _fill_normal(out: torch.Tensor, start: int, seed: int, length: int) -> None:
    """Set out[i] to element start + i of normal(seed, length), wherever that element exists."""
    half = (length + 1) // 2
    stop = min(start + len(out), length)
    for pair in range(0, half, PAIRS_PER_BLOCK):
        count = min(PAIRS_PER_BLOCK, half - pair)
        waves = [
            (wave, first, max(first, start), min(first + count, stop))
            for wave, first in ((torch.cos, pair), (torch.sin, half + pair))
            if max(first, start) < min(first + count, stop)
        ]
        if not waves:
            continue
        radius = torch.sqrt(-2.0 * torch.log(_uniform(seed, pair, count, out.device).clamp_(min=SMALLEST_UNIFORM)))
        angle = 2.0 * math.pi * _uniform(seed, half + pair, count, out.device)
        for wave, first, low, high in waves:
            out[low - start : high - start] = (radius * wave(angle))[low - first : high - first]


def fill_input(rows: torch.Tensor, first_position: int, text: str, seq_len: int, stronger_rng: bool) -> None:
    """Write a nonce's input, from `first_position` on, into the contiguous matrix `rows`."""
    hidden_size = rows.shape[1]
    total = seq_len * hidden_size
    piece = math.ceil(total / 8) if stronger_rng else total
    for offset, seed in zip(range(0, total, piece), words(text), strict=False):
        _fill_normal(rows.view(-1), first_position * hidden_size - offset, seed, min(piece, total - offset))


def reflect(x: torch.Tensor, mirror: torch.Tensor) -> torch.Tensor:
    """Reflect every vector along the last axis, in x's own type.

    A 16-bit type rounds after each of these operations, as on the rest of the network: do not fuse or widen them.
    """
    mirror = mirror.to(x.dtype)
    result = torch.empty_like(x)
    rows = max(1, ELEMENTS_PER_BLOCK // math.prod(x.shape[1:]))
    for block, out in zip(torch.split(x, rows), torch.split(result, rows), strict=True):
        torch.sub(block, (2 * (block * mirror).sum(dim=-1, keepdim=True)) * mirror, out=out)
    return result
