"""The score that a validator gives a replay, by the stricter of the network's two rules."""

import math
from collections.abc import Mapping, Sequence

TopLogprobs = Mapping[str, float]


def _position_distance(executor: TopLogprobs, validator: TopLogprobs) -> float:
    lowest, *others = sorted(executor.values())
    unlisted = 2 * lowest - (others[0] if others else lowest - 100)
    pairs = [(logprob, executor.get(token, unlisted)) for token, logprob in validator.items()]
    return sum(abs(a - b) / (2 * (1e-6 + abs(a) + abs(b))) for a, b in pairs) / len(pairs)


def similarity(executor: Sequence[TopLogprobs], validator: Sequence[TopLogprobs]) -> float:
    """For a replay with the executor's tokens and its number of top logprobs."""
    count = len(executor)
    if not (0 < count <= len(validator) and all(executor) and all(validator)):
        return 0.0
    total = sum(map(_position_distance, executor, validator))
    return 1 - max(total / count - 0.10 / math.sqrt(count), total / max(100, count))
