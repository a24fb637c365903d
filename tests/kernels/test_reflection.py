"""Reflections, on both paths."""

import literal
import pytest
import torch
from cases import assert_within, every_dtype, noise, vectors
from hardware import DEVICE, ON_GPU

ROWS = 4096 if ON_GPU else 12


def unit(width, text="mirror"):
    z = literal.normal(literal.words(text)[0], width, "cpu")
    return (z / z.norm()).to(DEVICE)


@vectors("reflection", "applied")
def test_reflection_vectors(path, case):
    x = torch.tensor(case["x"], dtype=getattr(torch, case["dtype"]), device=DEVICE)
    (y,) = path.reflect([x], unit(case["hidden_size"], f"{case['block_hash']}_layer_{case['layer']}_householder"))
    assert y.dtype == x.dtype
    assert_within(y, case["y"], 5e-6 if x.dtype == torch.float32 else 0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("width", [1, 33, 320, 3072, 4096, 7168])
def test_each_of_the_four_roundings_is_made(path, dtype, width):
    """Only the order of the float32 sum is free. So a row is exact for one end or the other of that sum's error."""
    x, mirror = noise(ROWS, width, seed=width, dtype=dtype), unit(width)
    x[:, 0] *= 300  # real hidden states have such outliers
    (y,) = path.reflect([x], mirror)

    def rounded(exact):
        return exact.to(dtype).double()

    v = rounded(mirror)
    products = rounded(x.double() * v)
    total, error = products.sum(-1, keepdim=True), 2**-22 * products.abs().sum(-1, keepdim=True)
    sums = [rounded(total + share * error) for share in torch.linspace(-1, 1, 33).tolist()]
    is_exact = [(y == rounded(x - rounded(2 * s * v))).all(dim=-1) for s in sums]
    assert torch.stack(is_exact).any(dim=0).all()
    assert is_exact[16].float().mean() > 0.99


@every_dtype
def test_a_vector_does_not_depend_on_its_company_or_layout(kernels, dtype):
    mirror, state, streams = unit(320), noise(5, 320, dtype=dtype), noise(5, 4, 640, seed=1)[:, :, ::2]
    before = state.clone(), streams.clone()
    results = kernels.reflect([state, streams, state[:0], state[1:], state[2]], mirror)
    for given, result in zip([state, streams, state[:0], state[1:], state[2]], results, strict=True):
        assert (result.shape, result.dtype) == (given.shape, given.dtype)
        for x, y in zip(given.reshape(-1, 320), result.view(-1, 320), strict=True):
            assert torch.equal(y, kernels.reflect([x.clone()], mirror)[0])
    assert_within(results[1], literal.reflect(streams, mirror), 5e-6)
    assert torch.equal(state, before[0]) and torch.equal(streams, before[1])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # numpy's, in the interpreter
@every_dtype
def test_what_is_not_finite_or_overflows_spoils_its_own_vector_only(path, dtype):
    x, mirror = noise(5, 40, dtype=dtype), unit(40)
    x[1, 7], x[2, 0], x[3] = torch.nan, torch.inf, mirror * (0.6 * torch.finfo(dtype).max)
    (y,) = path.reflect([x], mirror)
    assert y.isfinite().sum(dim=1).tolist() == [40, 0, 0, 0, 40]
    assert torch.equal(y[::4], path.reflect([x[::4]], mirror)[0])


def test_a_state_of_another_width_is_an_error(path):
    with pytest.raises((ValueError, RuntimeError), match="16"):
        path.reflect([noise(2, 16), noise(2, 32)], unit(16))
