"""What the server needs from an inference engine."""

from dataclasses import dataclass
from typing import Protocol

from gonka_poc.protocol.seeds import Challenge


class EngineError(RuntimeError):
    """The engine could not compute a nonce."""


@dataclass(frozen=True)
class EngineFacts:
    model_names: tuple[str, ...]
    hidden_size: int
    max_seq_len: int
    steps_in_flight: int
    tokens_per_step: int


class Engine(Protocol):
    facts: EngineFacts

    async def compute(self, challenge: Challenge, nonce: int) -> str | None:
        """The nonce's artifact, or None if it has none. Calls are served in order, and cancelling one withdraws it."""

    async def suspend_inference(self) -> None:
        """Abort all inference, and admit none until `resume_inference`."""

    def resume_inference(self) -> None: ...
