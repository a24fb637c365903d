"""Computes nonces in order, a batch at a time, with the next batches already in the engine's queue."""

import asyncio
import itertools
import logging
import math
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from gonka_poc.protocol.seeds import Challenge
from gonka_poc.server.engine import Engine, EngineError
from gonka_poc.server.metrics import Metrics

logger = logging.getLogger(__name__)

MAX_BATCH_SIZE = 256
RETRY_PAUSE_SEC = 0.1

Vectors = dict[int, str | None]
Batch = dict[int, asyncio.Task[str | None]]


def artifact_list(vectors: Iterable[tuple[int, str | None]]) -> list[dict[str, Any]]:
    return [{"nonce": nonce, "vector_b64": vector} for nonce, vector in vectors if vector is not None]


async def cancel_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel the tasks and wait until they have cleaned up."""
    doomed = list(tasks)
    for task in doomed:
        task.cancel()
    # Shielded, or a second cancellation would interrupt the clean-up itself.
    await asyncio.shield(asyncio.gather(*doomed, return_exceptions=True))


@dataclass(frozen=True)
class BatchRunner:
    """A mining batch that runs out of time is tried again; any other batch fails."""

    engine: Engine
    metrics: Metrics
    work: Literal["mining", "generate"]
    timeout_sec: float
    may_submit: asyncio.Event | None = None

    async def run(self, challenge: Challenge, nonces: Iterable[int], batch_size: int) -> AsyncGenerator[Vectors]:
        remaining, batch_size, facts = iter(nonces), min(batch_size, MAX_BATCH_SIZE), self.engine.facts
        # One step can take several small batches, and the queue must still hold the next step's.
        nonces_per_step = min(facts.tokens_per_step // challenge.seq_len, MAX_BATCH_SIZE)
        depth = (facts.steps_in_flight + 1) * max(1, math.ceil(nonces_per_step / batch_size))
        queued: deque[Batch] = deque()
        try:
            while True:
                while len(queued) < depth and not (queued and self._held_back()):
                    if not (chunk := list(itertools.islice(remaining, batch_size))):
                        break
                    while self.may_submit is not None and self._held_back():
                        await self.may_submit.wait()
                    queued.append(self._submit(challenge, chunk))
                if not queued:
                    return
                vectors = await self._finish(challenge, queued[0])
                queued.popleft()
                yield vectors
        finally:
            await cancel_all(task for batch in queued for task in batch.values())

    def _held_back(self) -> bool:
        return self.may_submit is not None and not self.may_submit.is_set()

    def _submit(self, challenge: Challenge, nonces: Iterable[int]) -> Batch:
        return {nonce: asyncio.create_task(self.engine.compute(challenge, nonce)) for nonce in nonces}

    async def _finish(self, challenge: Challenge, batch: Batch) -> Vectors:
        while late := await self._wait(batch):
            self.metrics.timeouts.labels(self.work).inc()
            if self.work != "mining":
                raise EngineError(
                    f"a batch was not done after {self.timeout_sec:g} s; "
                    "lower batch_size or raise POC_GENERATE_CHUNK_TIMEOUT_SEC"
                )
            logger.warning("%d nonces were not done after %g s; trying them again", len(late), self.timeout_sec)
            await cancel_all(batch[nonce] for nonce in late)
            await asyncio.sleep(RETRY_PAUSE_SEC)
            batch.update(self._submit(challenge, late))
        vectors = {nonce: task.result() for nonce, task in batch.items()}
        if not_finite := sum(vector is None for vector in vectors.values()):
            logger.warning("%d of %d nonces have no artifact: the model's output is not finite", not_finite, len(batch))
        self.metrics.nonces.labels(self.work, "not_finite").inc(not_finite)
        self.metrics.nonces.labels(self.work, "artifact").inc(len(batch) - not_finite)
        return vectors

    async def _wait(self, batch: Batch) -> list[int]:
        """The nonces that are not done in time. The first error is raised at once."""
        done, _ = await asyncio.wait(batch.values(), timeout=self.timeout_sec, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            task.result()
        return [nonce for nonce, task in batch.items() if task not in done]
