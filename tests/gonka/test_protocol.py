"""The protocol against its vectors, which Gonka's own code produced."""

import itertools
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

from gonka_poc.protocol import artifacts, draws, fraud, seeds, tensors
from gonka_poc.protocol.hashing import hash32


def cases(name, part="cases"):
    found = json.loads((Path(__file__).parent / "vectors" / f"{name}.json").read_text())[part]
    return pytest.mark.parametrize("case", found)


def challenge_of(case, k_dim=12):
    return seeds.Challenge(case["block_hash"], case["public_key"], case.get("seq_len", 1), k_dim)


def floats(values):
    return np.array(values, dtype=np.float32)


def assert_within(actual, expected, tolerance):
    np.testing.assert_allclose(actual, floats(expected), rtol=0, atol=tolerance)


def seeded_input(case, dtype):
    rows = torch.full((case["seq_len"], case["hidden_size"]), torch.nan, dtype=dtype)
    tensors.fill_input(rows, 0, challenge_of(case).input_text(case["nonce"]), case["seq_len"], case["stronger_rng"])
    return rows.flatten()


@cases("seeds")
def test_seed(case):
    assert seeds.seed(case["text"]) == case["seed"]


@cases("seeds", "strings")
def test_seed_strings(case):
    challenge, nonce = challenge_of(case, case["k"]), case["nonce"]
    texts = [
        challenge.input_text(nonce),
        challenge.pseudo_ids_text(nonce),
        challenge.pick_text(nonce),
        *(seeds.reflection_text(case["block_hash"], layer) for layer in range(3)),
        *(challenge.rotation_text(nonce, step) for step in range(case["k"] - 1)),
    ]
    expected = [case["input"], case["pseudo_ids"], case["pick"], *case["layers"], *case["rotation"]]
    assert [{"text": text, "seed": seeds.seed(text)} for text in texts] == expected
    assert list(seeds.words(texts[0])) == case["input_words"]


@cases("hash")
def test_hash_of_integers_arrays_and_tensors(case):
    for key in (case["key"], np.array([case["key"]]), torch.tensor([case["key"]])):
        assert hash32(key, case["seed"]) == case["hash"]


@cases("normal")
def test_normal(case):
    assert_within(draws.normals([case["seed"]], case["n"])[0], case["values"], 2e-6)


@cases("inputs")
def test_input(case):
    assert_within(seeded_input(case, torch.float32), case["float32"], 2e-6)
    for name in ("bfloat16", "float16"):
        dtype = getattr(torch, name)
        last_places = seeded_input(case, dtype).view(torch.int16) - torch.tensor(case[name], dtype=dtype).view(
            torch.int16
        )
        assert last_places.abs().max() <= 1


@cases("inputs", "sampled")
def test_input_at_full_size(case):
    assert_within(seeded_input(case, torch.float32)[case["flat_index"]], case["float32"], 2e-6)


@cases("pseudo_ids")
def test_pseudo_token_ids(case):
    ids = draws.pseudo_token_ids(challenge_of(case), case["nonce"], case["vocab_size"])
    assert (len(ids), ids[:16], ids[-1], sum(ids)) == (case["seq_len"], case["first"], case["last"], case["sum"])


@cases("reflection", "vectors")
def test_reflection_vector(case):
    (vector,) = draws.reflection_vectors(case["block_hash"], [case["layer"]], case["hidden_size"])
    assert_within(vector[case["index"]], case["values"], 1e-6)


@cases("reflection", "applied")
def test_reflection(case):
    dtype = getattr(torch, case["dtype"])
    (vector,) = draws.reflection_vectors(case["block_hash"], [case["layer"]], case["hidden_size"])
    reflected = tensors.reflect(torch.tensor(case["x"], dtype=dtype), torch.from_numpy(vector))
    assert reflected.dtype == dtype
    assert_within(reflected.float(), case["y"], 5e-6 if dtype == torch.float32 else 0)


@cases("pick")
def test_picked_set(case):
    assert (
        sorted(draws.pick(challenge_of(case, case["k"]), case["nonce"], case["hidden_size"])) == case["indices_sorted"]
    )


@cases("rotation")
def test_rotation(case):
    mirrors = draws.rotation_vectors(challenge_of(case, len(case["x"])), case["nonce"])
    assert_within(artifacts.rotate(floats(case["x"]), mirrors), case["y"], 5e-6)


@cases("rotation", "finish")
def test_finish(case, monkeypatch):
    challenge, hidden = challenge_of(case, len(case["given_indices"])), floats(case["hidden"])
    picked = artifacts.normalise(hidden)[case["given_indices"]]
    rotated = artifacts.rotate(picked, draws.rotation_vectors(challenge, case["nonce"]))
    assert_within(artifacts.normalise(rotated), case["y"], 2e-6)

    monkeypatch.setattr(artifacts, "pick", lambda *_: case["given_indices"])
    artifact = artifacts.make_artifact(challenge, case["nonce"], hidden)
    assert_within(artifacts.decode(artifact), artifacts.decode(case["vector_b64"]), 5e-4)


@cases("encoding")
def test_encoding(case):
    assert artifacts.encode(floats(case["values"])) == case["vector_b64"]
    assert artifacts.decode(case["vector_b64"]).tobytes() == floats(case["decoded"]).tobytes()


@cases("fraud")
def test_p_value(case):
    p_value = fraud.binomial_tail(case["n_mismatch"], case["n_total"], case["p_mismatch"])
    assert p_value == pytest.approx(case["p_value"], rel=1e-9, abs=0)
    assert (p_value < case["fraud_threshold"]) == case["fraud_detected"]


@cases("fraud", "comparisons")
def test_verdict(case):
    own, received = ({item["nonce"]: item["vector_b64"] for item in case[side]} for side in ("computed", "received"))
    test = fraud.StatTest(case["dist_threshold"], case["p_mismatch"], case["fraud_threshold"])
    p_value = pytest.approx(case["result"]["p_value"], rel=1e-9, abs=0)
    expected = case["result"] | {"p_value": p_value, "n_excluded": 0, "excluded_nonces": []}
    assert asdict(fraud.judge(own, received, test)) == expected


@cases("nonces")
def test_nonces_of_a_round(case):
    nonces = seeds.round_nonces(case["node_id"], case["node_count"], case["group_id"], case["n_groups"])
    assert list(itertools.islice(nonces, 10)) == case["nonces"]
