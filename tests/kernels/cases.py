"""Test data: the vectors that Gonka's own code produced, and seeded noise."""

import json
from pathlib import Path

import pytest
import torch
from hardware import DEVICE, ON_GPU

VECTORS = Path(__file__).parents[1] / "gonka" / "vectors"

every_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")


def vectors(name, part="cases"):
    return pytest.mark.parametrize("case", json.loads((VECTORS / f"{name}.json").read_text())[part])


def noise(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(DEVICE, dtype)


def unwritten(*shape, dtype=torch.float32):
    return torch.full(shape, torch.nan, dtype=dtype, device=DEVICE)


def assert_within(actual, expected, tolerance):
    expected = torch.as_tensor(expected, dtype=torch.float32, device="cpu")
    torch.testing.assert_close(actual.float().cpu(), expected, rtol=0, atol=tolerance, equal_nan=True)
