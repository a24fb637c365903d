"""Stock vLLM as a peer: the same engine and flags, without the overlay."""

import uuid

from configurations import OLDER_MLNODE
from validator import ask


def without_overlay(configuration, *args):
    return configuration.but(*args, name="stock", launcher=OLDER_MLNODE, fork=True, env={"VLLM_PLUGINS": "cpu_rig"})


def ask_uncached(server, *args, **fields):
    """With ids as tokens from either kind of server, and no help from the prefix cache."""
    answer = ask(server, *args, return_tokens_as_token_ids=True, cache_salt=uuid.uuid4().hex, **fields)
    for position in answer.positions:
        for entry in (position, *position["top_logprobs"]):
            entry["token"] = entry["token"].removeprefix("token_id:")
    return answer


def gaps(these, those):
    """At each position, the largest difference between the two answers' logprobs of one token."""
    assert these.tokens == those.tokens
    pairs = zip(these.tops, those.tops, strict=True)
    return [max(abs(ours[token] - theirs[token]) for token in ours.keys() & theirs.keys()) for ours, theirs in pairs]
