"""The numbers of the decode scheme, for a batch of nonces on any device. Nothing here waits for the device."""

import numpy as np
import torch
from numpy.typing import NDArray

from gonka_poc.protocol.hashing import MASK, hash32
from gonka_poc.protocol.seeds import CODEBOOK_WIDTH

INPUT_SALT, TOKEN_SALT, PICK_SALT = 0x0D, 0x57, 0x91
CHOSEN_LOGIT, OTHER_LOGIT = 100, -10_000


def step_seeds(
    bases: torch.Tensor, steps: torch.Tensor, previous_points: torch.Tensor, salts: torch.Tensor
) -> torch.Tensor:
    """One row for each salt, one column for each nonce. All are int64."""
    return hash32((previous_points * 0x9E3779B1 + steps * 0x85EBCA77 + salts[:, None]) & MASK, bases)


def pseudo_token_ids(token_seeds: torch.Tensor, vocab_size: int) -> torch.Tensor:
    return hash32(torch.zeros_like(token_seeds), token_seeds) % vocab_size


def picks(pick_seeds: torch.Tensor, hidden_size: int) -> torch.Tensor:
    """For each seed the 256 coordinates with the smallest hashes: 255 of them ascending, then the 256th."""
    hashes = hash32(torch.arange(hidden_size, device=pick_seeds.device), pick_seeds[:, None])
    by_hash = hashes.topk(CODEBOOK_WIDTH, largest=False).indices
    return torch.cat([by_hash[:, :-1].sort().values, by_hash[:, -1:]], dim=1)


def normalised(rows: torch.Tensor) -> torch.Tensor:
    unit_rows: torch.Tensor = rows / (rows.norm(dim=-1, keepdim=True) + 1e-8)
    return unit_rows


def scores(hidden: torch.Tensor, pick_seeds: torch.Tensor, codebook: torch.Tensor) -> torch.Tensor:
    """Each nonce's score for each point; all are NaN where its picked state is not finite."""
    picked = normalised(normalised(hidden.float()).gather(1, picks(pick_seeds, hidden.shape[1])))
    # Not a matrix product, which a GPU may be set to round to TF32.
    return (picked[:, None] * codebook).sum(dim=-1)


def first_experts(route_seeds: NDArray[np.int64], steps: NDArray[np.int64], experts: int) -> NDArray[np.int64]:
    """Where the run of chosen experts starts, for seeds by nonce and gate, and a step for each nonce."""
    return hash32(steps[:, None], route_seeds) % experts


def routing_logits(experts: int, chosen: int) -> torch.Tensor:
    """Row s holds the router's logits when the run starts at expert s."""
    numbers = torch.arange(experts)
    rank = (numbers - numbers[:, None]) % experts
    return torch.where(rank < chosen, CHOSEN_LOGIT + chosen - rank, OTHER_LOGIT).float()
