"""These tests need only torch, numpy, Triton and pytest. A test that takes `path` runs on both paths."""

import pytest
from hardware import DEVICE, ON_GPU

from gonka_poc.protocol.tensors import TORCH_PATH


def pytest_report_header():
    import torch
    import triton

    place = torch.cuda.get_device_name(DEVICE) if ON_GPU else "Triton's interpreter"
    return f"torch {torch.__version__}, Triton {triton.__version__}, kernels on: {place}"


@pytest.fixture
def kernels():
    from gonka_poc.protocol.kernels import TritonPath

    return TritonPath()


@pytest.fixture(params=["torch", "triton"])
def path(request, kernels):
    return kernels if request.param == "triton" else TORCH_PATH
