"""Pick, rotation and finish for a whole step, on the device. `artifacts.make_artifact` does one nonce, on the host."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch

from gonka_poc.protocol.draws import picks, rotation_mirrors
from gonka_poc.protocol.tensors import send

ELEMENTS_PER_BLOCK = 1 << 21


class Ending(NamedTuple):
    """Where a nonce's last hidden state is, and the seeds that make it an artifact."""

    row: int
    pick_seed: int
    rotation_seeds: Sequence[int]

    @property
    def k_dim(self) -> int:
        return len(self.rotation_seeds) + 1


def _sum(x: torch.Tensor) -> torch.Tensor:
    # A GPU orders a sum by the number of rows. In float32 that would let a nonce's batch mates move its last bit.
    return x.sum(dim=-1, keepdim=True, dtype=torch.float64).float()


def _normalise(x: torch.Tensor) -> torch.Tensor:
    return x / (_sum(x * x).sqrt() + 1e-8)


def _vectors(hidden_states: torch.Tensor, endings: Sequence[Ending], k_dim: int) -> torch.Tensor:
    rows, pick_seeds, rotation_seeds = zip(*endings, strict=True)
    device = hidden_states.device
    coordinates = send(torch.from_numpy(picks(pick_seeds, k_dim, hidden_states.shape[1])), device)
    mirrors = send(torch.from_numpy(rotation_mirrors(list(itertools.chain(*rotation_seeds)), k_dim)), device)
    last_states = hidden_states.index_select(0, send(torch.tensor(rows, device="cpu"), device)).float()
    x = _normalise(last_states).gather(1, coordinates)
    for mirror in mirrors.view(len(rows), k_dim - 1, k_dim).unbind(1):
        x = x - (2 * _sum(x * mirror)) * mirror
    return torch.where(last_states.isfinite().all(dim=1, keepdim=True), _normalise(x), torch.nan).half()


def finish(hidden_states: torch.Tensor, endings: Sequence[Ending]) -> list[torch.Tensor]:
    """Each nonce's float16 vector, on the host; NaN where its state is not finite.

    All go in one copy, which does not wait: read them only after the current stream has come this far.
    """
    if not endings:
        return []
    blocks = []
    for k_dim, neighbours in itertools.groupby(endings, key=lambda ending: ending.k_dim):
        alike, size = list(neighbours), max(1, ELEMENTS_PER_BLOCK // max(k_dim**2, hidden_states.shape[1]))
        blocks += [_vectors(hidden_states, alike[i : i + size], k_dim).view(-1) for i in range(0, len(alike), size)]
    on_host = torch.cat(blocks).to("cpu", non_blocking=True)
    return list(torch.split(on_host, [ending.k_dim for ending in endings]))
