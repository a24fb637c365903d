"""The kernels compile for A100, H100 and B200, to instructions that round as the protocol does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}
    program = Path(__file__).with_name("ahead_of_time.py")
    return json.loads(
        subprocess.run([sys.executable, program], env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
@pytest.mark.parametrize("architecture", [80, 90, 100])
def test_kernels_compile_without_approximate_or_fused_arithmetic(compiled, architecture, dtype):
    normals, reflect = compiled[f"{architecture} {dtype}"]
    for kernel in (normals, reflect):
        assert bytes.fromhex(kernel["magic"]) == b"\x7fELF" and f".target sm_{architecture}" in kernel["ptx"]
        assert ".approx" not in kernel["ptx"]
    assert "sqrt.rn" in normals["ptx"]
    # sm_80 has no bfloat16 product or difference, but spells them a * b + -0 and a * -1 + b, which round the same.
    constants = set(re.findall(r"mov\.b16\s+(%\w+), 0x(?:8000|3F80|BF80);", reflect["ptx"]))
    arithmetic = re.findall(r"\b((?:add|sub|mul|fma|mad)(?:\.\w+)*\.b?f(?:16|32)\w*)\s+(.*);", reflect["ptx"])
    assert len(arithmetic) > 100
    for name, operands in arithmetic:
        assert ".rn." in name, "the assembler may fuse any product and sum that do not name their rounding"
        assert name.startswith(("add", "sub", "mul")) or constants & set(operands.split(", ")), (name, operands)
