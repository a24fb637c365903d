"""A server with the overlay against one of its stock base, on any hardware: `make test-gonka-against-stock`.

Both get the same greedy requests, one at a time. For those, raw and processed logprobs are the same thing.
"""

import os
import statistics

import pytest
from client import Server
from stock import ask_uncached, gaps

# Two steps of bfloat16, for a logit between 16 and 32. The mean gap must stay within a tenth of it.
TOLERANCE = float(os.environ.get("TOLERANCE") or 0.25)
PROMPTS = {
    "short": "Why is the sky blue?",
    "code": "Write a Python function that reverses a list.",
    "long": "Summarise this. " + "The river rose, and the town moved its market to the hill. " * 12,
}
GREEDY = {"temperature": 0, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0, "ignore_eos": True}


def assert_close_to_stock(server, stock, prompt, length=32):
    theirs, ours = (ask_uncached(peer, prompt, length, **GREEDY) for peer in (stock, server))
    assert ours.prompt == theirs.prompt and len(ours.tokens) == len(theirs.tokens) == length
    if ours.tokens != theirs.tokens:
        # Only a near tie may turn the answers apart. The rest is then compared along stock's tokens.
        fork = next(index for index in range(length) if ours.tokens[index] != theirs.tokens[index])
        lead = theirs.logprobs[fork] - theirs.tops[fork].get(ours.tokens[fork], float("-inf"))
        assert lead <= TOLERANCE, f"another token at position {fork}, where stock's leads by {lead}"
        ours = ask_uncached(server, prompt, length, enforced_tokens=theirs.enforced(), **GREEDY)
    differences = gaps(ours, theirs)
    assert max(differences) <= TOLERANCE and statistics.fmean(differences) <= TOLERANCE / 10, differences
    return max(differences)


@pytest.fixture
def stock(server):
    stock = Server(os.environ["STOCK_URL"].rstrip("/"), server.model, server.api_key)
    assert stock.get("/health").status_code == 200
    assert stock.get("/api/v1/pow/versions").status_code == 404, "STOCK_URL names a server that has the overlay"
    assert stock.get("/version").json() == server.get("/version").json(), "the servers have different vLLM releases"
    stock.model = stock.get("/v1/models").json()["data"][0]["id"]
    return stock


@pytest.mark.live
@pytest.mark.parametrize("prompt", PROMPTS)
def test_greedy_logprobs_are_those_of_stock_vllm(server, stock, prompt, record_testsuite_property):
    record_testsuite_property(f"largest gap, {prompt}", assert_close_to_stock(server, stock, PROMPTS[prompt]))
