"""What marks a scheduler request as a nonce, and tells the workers how to compute it."""

from typing import Any, TypedDict

TICKET_KEY = "gonka_nonce"


class Ticket(TypedDict):
    block_hash: str
    input_text: str
    seq_len: int
    stronger_rng: bool
    pick_seed: int
    rotation_seeds: list[int]


def ticket_of(request: Any) -> Ticket | None:
    """Takes the scheduler's Request or the worker's NewRequestData."""
    params = request.sampling_params
    ticket: Ticket | None = params.extra_args.get(TICKET_KEY) if params is not None and params.extra_args else None
    return ticket
