"""Pick, rotation and finish of a whole step."""

import random

import literal
import numpy as np
import pytest
import torch
from cases import assert_within, every_dtype, needs_gpu, noise, unwritten, vectors
from hardware import DEVICE, ON_GPU

from gonka_poc.protocol import finishing
from gonka_poc.protocol.finishing import Ending
from gonka_poc.protocol.inputs import InputRows


def finished(hidden_states, endings):
    on_host = finishing.finish(hidden_states, endings)
    if ON_GPU:
        torch.cuda.synchronize()
    return on_host


def endings_of(k_dims):
    rng = random.Random(0)
    rows = rng.sample(range(len(k_dims)), len(k_dims))
    return [
        Ending(row, rng.getrandbits(32), [rng.getrandbits(32) for _ in range(k_dim - 1)])
        for row, k_dim in zip(rows, k_dims, strict=True)
    ]


@vectors("rotation", "finish")
def test_finish_vectors(case, monkeypatch):
    k_dim, stem = len(case["given_indices"]), f"{case['block_hash']}_{case['public_key']}_nonce_{case['nonce']}"
    seeds = [literal.words(f"{stem}_haar_hh_{k_dim}_{step}")[0] for step in range(k_dim - 1)]
    monkeypatch.setattr(finishing, "picks", lambda *_: np.array([case["given_indices"]]))
    (vector,) = finished(torch.tensor([case["hidden"]], device=DEVICE), [Ending(0, 0, seeds)])
    assert vector.dtype == torch.float16
    assert_within(vector, torch.tensor(case["y"]).half(), 5e-4)


@every_dtype
def test_each_vector_is_the_literal_one_and_no_bit_depends_on_the_others(dtype, monkeypatch):
    monkeypatch.setattr(finishing, "ELEMENTS_PER_BLOCK", 20 * 3072)
    endings = endings_of([12] * 32 + [1, 2, 2, 70, 70, 12])
    states = noise(len(endings), 3072, dtype=dtype)
    for ending, vector in zip(endings, finished(states, endings), strict=True):
        assert_within(vector, literal.vector(states[ending.row], ending.pick_seed, ending.rotation_seeds), 5e-4)
        assert torch.equal(vector, finished(states, [ending])[0])


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_state_that_is_not_finite_has_no_vector_wherever_the_value_is(value):
    states, endings = noise(64, 32), sorted(endings_of([12] * 64))
    sound = finished(states, endings)
    states[::2].fill_diagonal_(value)
    spoilt = finished(states, endings)
    assert torch.stack(spoilt[::2]).isnan().all()
    assert torch.equal(torch.stack(spoilt[1::2]), torch.stack(sound[1::2]))


def test_all_vectors_come_in_one_copy_and_none_without_endings():
    on_host = finished(noise(3, 64), endings_of([12, 5, 12]))
    assert len({vector.untyped_storage().data_ptr() for vector in on_host}) == 1
    assert finished(noise(3, 64), []) == []


@needs_gpu
def test_no_part_of_a_step_waits_for_the_gpu(path):
    states, mirror, endings = unwritten(32, 3072, dtype=torch.bfloat16), noise(3072) / 55, endings_of([12] * 32)

    def step():
        path.fill_inputs(states, [InputRows(str(row), 1, True, row, 0, 1) for row in range(32)])
        return finishing.finish(path.reflect([states, states], mirror)[0], endings)

    expected = step()
    torch.cuda.synchronize()
    torch.cuda._sleep(3_000_000_000)  # cycles: more than a second
    busy = torch.cuda.Event()
    busy.record()
    actual = step()
    assert not busy.query()
    torch.cuda.synchronize()
    assert torch.equal(torch.stack(actual), torch.stack(expected))


@needs_gpu
def test_normals_can_be_replayed_in_a_cuda_graph_with_new_seeds(path):
    out, seeds, graph = unwritten(2, 3072), torch.tensor([1, 2], device=DEVICE), torch.cuda.CUDAGraph()
    path.fill_normals(out, seeds)
    with torch.cuda.graph(graph):
        path.fill_normals(out, seeds)
    seeds += 10
    graph.replay()
    assert torch.equal(out[1], literal.normal(12, 3072, DEVICE))
