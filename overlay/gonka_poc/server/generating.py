"""The work of /generate: artifacts for given nonces, or a verdict on another host's."""

import asyncio
import logging
import math
from collections.abc import Container, Iterable
from contextlib import aclosing
from dataclasses import asdict, dataclass

from gonka_poc.protocol.artifacts import encoding
from gonka_poc.protocol.fraud import NoVerdictError, StatTest, Trace, Verdict, can_be_followed, distance, verdict_on
from gonka_poc.server.batches import BatchRunner, Outcome, Outcomes, artifact_list
from gonka_poc.server.bodies import Artifact, GenerateBody
from gonka_poc.server.callbacks import Payload

logger = logging.getLogger(__name__)


def _points_to_follow(artifacts: Iterable[Artifact], steps: int) -> dict[int, list[int]]:
    claims = {artifact.nonce: artifact.k_points_steps or [] for artifact in artifacts}
    return {nonce: points for nonce, points in claims.items() if can_be_followed(points, steps)}


def _judge(own: Outcomes, received: Iterable[Artifact], followed: Container[int], test: StatTest) -> Verdict:
    vectors = {artifact.nonce: artifact.vector_b64 for artifact in received}

    def gap(nonce: int, outcome: Outcome) -> float | None:
        if isinstance(outcome, Trace):
            # Points that cannot be followed are still run, freely: a validator with no artifact must not judge.
            return outcome.largest_margin if nonce in followed else math.inf
        return None if outcome is None else distance(outcome, vectors[nonce])

    return verdict_on({nonce: gap(nonce, outcome) for nonce, outcome in own.items()}, test)


@dataclass(frozen=True)
class Generator:
    batches: BatchRunner

    async def result_of(self, body: GenerateBody) -> Payload:
        """Raises EngineError or NoVerdictError."""
        own: Outcomes = {}
        challenge, followed = body.challenge, {}
        if body.validation is not None and challenge.decode_steps:
            followed = await asyncio.to_thread(_points_to_follow, body.validation.artifacts, challenge.decode_steps)
        async with aclosing(self.batches.run(challenge, body.nonces, body.batch_size, followed)) as batches:
            async for outcomes in batches:
                own |= outcomes
        if body.validation is None:
            return {"artifacts": artifact_list(own.items()), "encoding": encoding(body.params.k_dim)}

        verdicts = self.batches.metrics.verdicts
        try:
            verdict = await asyncio.to_thread(_judge, own, body.validation.artifacts, followed, body.test)
        except NoVerdictError:
            verdicts.labels("none").inc()
            raise
        finding = "fraud" if verdict.fraud_detected else "honest"
        verdicts.labels(finding).inc()
        logger.info("Prover %.16r: %s, %d of %d differ", body.public_key, finding, verdict.n_mismatch, verdict.n_total)
        return asdict(verdict)
