"""Which path a server takes, and the check that decides it."""

import subprocess
import sys

import pytest
import torch
from cases import every_dtype
from hardware import DEVICE, ON_GPU

from gonka_poc.protocol.paths import choose_path, read_choice
from gonka_poc.protocol.tensors import TORCH_PATH


@pytest.mark.parametrize(
    ("text", "choice"), [(None, "torch"), ("", "torch"), ("auto", "auto"), ("Triton\r", "triton"), (" TORCH", "torch")]
)
def test_the_variable_is_read_as_people_type_it(text, choice):
    assert read_choice({} if text is None else {"GONKA_POC_KERNELS": text}) == choice


@pytest.mark.parametrize("text", ["1", "off", "trition", "pytorch"])
def test_a_mistyped_value_is_an_error(text):
    with pytest.raises(ValueError, match=f"GONKA_POC_KERNELS={text}: expected one of auto, triton, torch"):
        read_choice({"GONKA_POC_KERNELS": text})


@every_dtype
@pytest.mark.parametrize("width", [320, 3072, 4096, 7168])
def test_sound_kernels_pass_the_check_and_leave_the_global_generator_alone(dtype, width, caplog):
    state = torch.get_rng_state()
    assert choose_path("triton", DEVICE, dtype, width).name == "triton" and not caplog.text
    assert torch.equal(state, torch.get_rng_state())


def test_auto_takes_the_kernels_on_a_gpu_only():
    assert choose_path("auto", DEVICE, torch.bfloat16, 64).name == ("triton" if ON_GPU else "torch")
    assert choose_path("auto", torch.device("cpu"), torch.bfloat16, 64) is TORCH_PATH
    assert choose_path("torch", DEVICE, torch.bfloat16, 64) is TORCH_PATH


def reflection_without(rounding):
    def reflect(_, states, mirror):
        def rounded(x, place):
            return x if place == rounding else x.bfloat16().float()

        v = rounded(mirror, "mirror")
        sums = [rounded(rounded(x * v, "products").sum(-1, keepdim=True), "sum") for x in states]
        return [(x - rounded(2 * s * v, "step")).bfloat16() for x, s in zip(states, sums, strict=True)]

    return reflect


def truncating(_, out, seeds, window):
    wide = torch.empty_like(out, dtype=torch.float32)
    TORCH_PATH.fill_window(wide, seeds, window)
    out.copy_((wide.view(torch.int32) & -65536).view(torch.float32))


def ignoring_the_start(_, out, seeds, window):
    TORCH_PATH.fill_window(out, seeds, window._replace(start=0))


def not_compiling(*_):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(
    ("method", "fault", "logged"),
    [
        *[("reflect", reflection_without(r), "a reflection differs") for r in ("mirror", "products", "sum", "step")],
        ("reflect", lambda _, states, mirror: [x * torch.nan for x in states], "differs from PyTorch's by nan"),
        ("fill_window", truncating, "of the seeded inputs differ"),
        ("fill_window", ignoring_the_start, "of the seeded inputs differ"),
        ("fill_window", not_compiling, "Failed to find C compiler"),
    ],
)
def test_pytorch_takes_over_from_faulty_kernels_with_a_warning(kernels, monkeypatch, caplog, method, fault, logged):
    monkeypatch.setattr(type(kernels), method, fault)
    assert choose_path("triton", DEVICE, torch.bfloat16, 3072) is TORCH_PATH
    assert [record.levelname for record in caplog.records] == ["WARNING"] and logged in caplog.text


def test_those_faulty_reflections_pass_with_every_rounding_in_place(kernels, monkeypatch):
    monkeypatch.setattr(type(kernels), "reflect", reflection_without(None))
    assert choose_path("triton", DEVICE, torch.bfloat16, 3072).name == "triton"


def test_the_protocol_needs_no_vllm_and_without_triton_only_the_kernels_are_lost():
    code = """
import importlib, pkgutil, sys, torch
sys.modules.update(vllm=None, triton=None, pydantic=None)
from gonka_poc import protocol
for module in pkgutil.iter_modules(protocol.__path__):
    if module.name != "kernels":
        importlib.import_module(f"gonka_poc.protocol.{module.name}")
print(protocol.paths.choose_path("triton", torch.device("cpu"), torch.float32, 8).name)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "torch\n" and "The Triton kernels failed their check" in result.stderr, result.stderr
