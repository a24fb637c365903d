"""The work of /generate: artifacts for given nonces, or a verdict on another host's."""

import asyncio
import logging
from contextlib import aclosing
from dataclasses import asdict, dataclass

from gonka_poc.protocol.artifacts import encoding
from gonka_poc.protocol.fraud import NoVerdictError, judge
from gonka_poc.server.batches import BatchRunner, Vectors, artifact_list
from gonka_poc.server.bodies import GenerateBody
from gonka_poc.server.callbacks import Payload

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Generator:
    batches: BatchRunner
    default_batch_size: int

    async def result_of(self, body: GenerateBody) -> Payload:
        """Raises EngineError or NoVerdictError."""
        own: Vectors = {}
        batch_size = body.batch_size or self.default_batch_size
        async with aclosing(self.batches.run(body.challenge, body.nonces, batch_size)) as batches:
            async for vectors in batches:
                own |= vectors
        if body.validation is None:
            return {"artifacts": artifact_list(own.items()), "encoding": encoding(body.params.k_dim)}

        received = {artifact.nonce: artifact.vector_b64 for artifact in body.validation.artifacts}
        verdicts = self.batches.metrics.verdicts
        try:
            verdict = await asyncio.to_thread(judge, own, received, body.test)
        except NoVerdictError:
            verdicts.labels("none").inc()
            raise
        finding = "fraud" if verdict.fraud_detected else "honest"
        verdicts.labels(finding).inc()
        logger.info("Prover %.16r: %s, %d of %d differ", body.public_key, finding, verdict.n_mismatch, verdict.n_total)
        return asdict(verdict)
