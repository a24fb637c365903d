"""What marks a scheduler request as a nonce, and tells the workers how to compute it."""

from typing import Any, NotRequired, TypedDict

TICKET_KEY = "gonka_nonce"


class DecodeWork(TypedDict):
    nonce: int
    steps: int
    followed: list[int] | None


class Ticket(TypedDict):
    block_hash: str
    input_text: str
    seq_len: int
    stronger_rng: bool
    pick_seed: int
    rotation_seeds: list[int]
    decode: NotRequired[DecodeWork]


def decode_steps(ticket: Ticket) -> int:
    return ticket["decode"]["steps"] if "decode" in ticket else 0


def kind_of(ticket: Ticket) -> tuple[str, int]:
    """Only nonces of one kind can share a step."""
    return ticket["block_hash"], decode_steps(ticket)


def ticket_of(request: Any) -> Ticket | None:
    """Takes the scheduler's Request or the worker's NewRequestData."""
    params = request.sampling_params
    ticket: Ticket | None = params.extra_args.get(TICKET_KEY) if params is not None and params.extra_args else None
    return ticket
