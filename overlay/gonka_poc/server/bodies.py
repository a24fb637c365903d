"""The request bodies. Ranges are checked apart, in `checks`, because a wrong model must be reported first."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, Field, FiniteFloat

from gonka_poc.protocol.fraud import StatTest
from gonka_poc.protocol.seeds import Challenge
from gonka_poc.server.engine import MAX_DECODE_STEPS

# The rotation costs k_dim squared, on the API process's own thread. The network uses 12.
MAX_K_DIM = 512

Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Name = Annotated[str, Field(max_length=4096)]


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Name
    seq_len: Int64
    k_dim: Int64 = 12
    decode: bool | None = False
    scheme: Literal["prefill", "decode"] | None = "prefill"
    max_tokens: Int64 | None = 0

    @property
    def is_decode(self) -> bool:
        return bool(self.decode) or self.scheme == "decode"


class WorkBody(BaseModel):
    block_hash: Name
    public_key: Name
    block_height: Int64
    node_id: Int64
    node_count: Int64
    params: Params
    batch_size: Int64 | None = None
    url: Name | None = None
    poc_stronger_rng: bool | None = False

    @property
    def challenge(self) -> Challenge:
        params = self.params
        if params.is_decode:
            return Challenge(self.block_hash, self.public_key, params.seq_len, decode_steps=params.max_tokens or 0)
        return Challenge(self.block_hash, self.public_key, params.seq_len, params.k_dim, bool(self.poc_stronger_rng))

    @property
    def echo(self) -> dict[str, Any]:
        """The fields that every callback repeats."""
        return self.model_dump(include={"block_hash", "block_height", "public_key", "node_id"})


class RoundBody(WorkBody):
    group_id: Int64 = 0
    n_groups: Int64 = 1


def _unless_oversized(vector_b64: str) -> str:
    """No vector is this long, so it is a mismatch either way, and a queued job need not hold it."""
    return vector_b64 if len(vector_b64) <= 4 * MAX_K_DIM else ""


def _unless_too_many(points: list[int]) -> list[int]:
    return points if len(points) <= MAX_DECODE_STEPS + 1 else []


class Artifact(BaseModel):
    nonce: Int64
    vector_b64: Annotated[str, AfterValidator(_unless_oversized)]
    k_points_steps: Annotated[list[int], FailFast(), AfterValidator(_unless_too_many)] | None = None


class Validation(BaseModel):
    artifacts: Annotated[list[Artifact], FailFast()]


class StatTestBody(BaseModel):
    dist_threshold: FiniteFloat = StatTest.dist_threshold
    p_mismatch: FiniteFloat = StatTest.p_mismatch
    fraud_threshold: FiniteFloat = StatTest.fraud_threshold


class GenerateBody(WorkBody):
    nonces: Annotated[list[Int64], FailFast()]
    wait: bool | None = False
    validation: Validation | None = None
    stat_test: StatTestBody | None = None

    @property
    def test(self) -> StatTest:
        return StatTest(**self.stat_test.model_dump()) if self.stat_test else StatTest()
