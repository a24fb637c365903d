"""Artifacts that were recorded on real GPUs. They are outside data, so they are not in the repository."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from gonka_poc.protocol import artifacts, draws, fraud, hashing, seeds

FOLDER = Path(__file__).parents[3] / "shared" / "gonka" / "artifacts"


def published(name):
    if not FOLDER.is_dir():
        (pytest.fail if os.environ.get("REQUIRE_GPU_ARTIFACTS") else pytest.skip)(f"{FOLDER} is absent")
    document = json.loads((FOLDER / f"{name}.json").read_text())
    challenge = seeds.Challenge(document["block_hash"], document["public_key"], document["seq_len"], document["k_dim"])
    return challenge, {artifact["nonce"]: artifact["vector_b64"] for artifact in document["artifacts"]}


@pytest.mark.parametrize(
    ("first", "second", "test", "expected"),
    [
        ("kimi-k2.6-b200", "kimi-k2.6-b300", (0.4, 0.001), (884, "0.185008", 12, "1.9754e-10")),
        ("kimi-k2.6-b200", "kimi-k2.6-b300", (0.4, 0.02), (884, "0.185008", 12, "0.938616")),
        ("minimax-m2.7-fp8-h100", "minimax-m2.7-awq4-h100", (0.75, 0.1), (1000, "0.752", 465, "8.85e-192")),
    ],
)
def test_published_comparison(first, second, test, expected):
    (_, own), (_, received) = published(first), published(second)
    shared = {nonce: vector for nonce, vector in own.items() if nonce in received}
    verdict = fraud.judge(shared, received, fraud.StatTest(*test))
    mean = np.mean([fraud.distance(vector, received[nonce]) for nonce, vector in shared.items()])

    def like(printed, number):
        digits = len(printed.partition("e")[0].replace(".", "").lstrip("0"))
        return f"{number:.{digits}g}"

    assert (
        verdict.n_total,
        like(expected[1], mean),
        verdict.n_mismatch,
        like(expected[3], verdict.p_value),
    ) == expected


def agreement(name, hidden_size, reorder):
    """How far values that different nonces took from one coordinate agree, once each rotation is undone."""
    challenge, vectors = published(name)
    sums, squares, counts = np.zeros((3, hidden_size))
    for nonce, vector in vectors.items():
        picked = artifacts.rotate(artifacts.decode(vector), draws.rotation_vectors(challenge, nonce)[::-1])
        coordinates = draws.pick(challenge, nonce, hidden_size)
        coordinates = reorder(coordinates, hashing.hash32(coordinates, seeds.seed(challenge.pick_text(nonce))))
        sums[coordinates] += picked
        squares[coordinates] += picked**2
        counts[coordinates] += 1
    mean_product = (sums**2 - squares).sum() / (counts * (counts - 1)).sum()
    return mean_product / (squares.sum() / counts.sum())


@pytest.mark.parametrize(
    ("name", "hidden_size", "in_our_order", "by_coordinate", "by_score"),
    [("kimi-k2.6-b200", 7168, 0.454, 0.131, 0.021), ("minimax-m2.7-fp8-h100", 3072, 0.617, 0.155, 0.020)],
)
def test_gpus_confirm_seeds_hash_pick_order_and_rotation(name, hidden_size, in_our_order, by_coordinate, by_score):
    assert round(agreement(name, hidden_size, lambda picked, _: picked), 3) == in_our_order
    assert round(agreement(name, hidden_size, lambda picked, _: np.sort(picked)), 3) == by_coordinate
    assert round(agreement(name, hidden_size, lambda picked, scores: picked[np.argsort(scores)]), 3) == by_score
