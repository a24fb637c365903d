"""The benchmark's counts, on work that can be counted by hand."""

import literal
import pytest
import torch
from cases import noise, unwritten
from hardware import ON_GPU
from traffic import counted

pytestmark = pytest.mark.skipif(ON_GPU, reason="counting needs Triton's interpreter")


def test_the_literal_reflection_passes_over_a_state_seven_times():
    x, mirror = noise(10, 48), noise(48)
    assert counted(lambda: literal.reflect(x, mirror)) == (5, 7 * x.nbytes + 2 * mirror.nbytes + 4 * 10 * 4)


def test_the_kernel_reads_and_writes_both_states_once_in_one_launch(kernels):
    states, mirror = [noise(10, 48, dtype=torch.bfloat16), noise(10, 3, 48, dtype=torch.bfloat16)], noise(48)
    assert counted(lambda: kernels.reflect(states, mirror)) == (1, 2 * 40 * 48 * 2 + mirror.nbytes)


def test_the_kernel_writes_each_normal_once_in_one_launch(kernels):
    out, seeds = unwritten(3, 2501, dtype=torch.bfloat16), torch.arange(3)
    assert counted(lambda: kernels.fill_normals(out, seeds)) == (1, out.nbytes + seeds.nbytes)
