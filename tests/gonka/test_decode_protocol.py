"""The decode scheme's numbers against their vectors, which Gonka's own code produced."""

import numpy as np
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_protocol import assert_within, cases, challenge_of

from gonka_poc.protocol import decode, seeds
from gonka_poc.protocol.tensors import TORCH_PATH

SALTS = torch.tensor([decode.INPUT_SALT, decode.TOKEN_SALT, decode.PICK_SALT])


@cases("decode", "steps")
def test_a_steps_seeds_input_token_and_pick(case):
    base = seeds.seed(challenge_of(case).input_text(case["nonce"]))
    found = decode.step_seeds(*torch.tensor([[base], [case["step"]], [case["previous_point"]]]), SALTS)
    assert found.flatten().tolist() == [case["embed_seed"], case["id_seed"], case["pick_seed"]]
    embedding = torch.empty(1, case["hidden_size"])
    TORCH_PATH.fill_normals(embedding, found[0])
    assert_within(embedding[0, :8], case["embedding_first"], 2e-6)
    assert decode.pseudo_token_ids(found[1], case["vocab_size"]).tolist() == [case["pseudo_id"]]
    assert sorted(decode.picks(found[2], case["hidden_size"])[0].tolist()) == case["indices_sorted"]


@cases("decode", "first_pick")
def test_first_pick(case):
    pick_seed = seeds.seed(challenge_of(case).first_pick_text(case["nonce"]))
    assert pick_seed == case["pick_seed"]
    assert sorted(decode.picks(torch.tensor([pick_seed]), case["hidden_size"])[0].tolist()) == case["indices_sorted"]


@cases("decode", "routing")
def test_routing(case):
    route_seed = seeds.seed(seeds.route_text(case["block_hash"], case["nonce"], case["gate"]))
    first = decode.first_experts(np.array([[route_seed]]), np.array([case["step"]]), case["n_experts"]).item()
    expected = torch.full((case["n_experts"],), -10000.0)
    expected[case["experts"]] = torch.tensor(case["logits"])
    assert torch.equal(decode.routing_logits(case["n_experts"], case["top_k"])[first], expected)


@given(st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=4), st.integers(256, 700))
def test_a_pick_ascends_and_ends_with_the_largest_hash(pick_seeds, hidden_size):
    for pick_seed, pick in zip(pick_seeds, decode.picks(torch.tensor(pick_seeds), hidden_size).tolist(), strict=True):
        *smaller, last = np.argsort(reference.scores(hidden_size, pick_seed))[:256].tolist()
        assert pick == [*sorted(smaller), last]


def test_a_state_that_is_not_finite_spoils_its_own_scores_only():
    hidden = torch.randn(3, 256, generator=torch.Generator().manual_seed(0))
    hidden[0, 9], hidden[2, 9] = torch.nan, torch.inf
    scores = decode.scores(hidden, torch.tensor([1, 2, 3]), torch.eye(16, 256))
    assert scores.isnan().sum(dim=1).tolist() == [16, 0, 16]
