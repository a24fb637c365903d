"""Compiles the kernels for GPUs that need not be there, and prints what came out as JSON.

It is a program of its own because Triton compiles nothing in a process that has its interpreter on.
"""

import itertools
import json

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gonka_poc.protocol import kernels


def compiled(kernel, types, shape, architecture):
    constants = {name: value for name, value in shape.items() if name in kernel.arg_names}
    options = {name: value for name, value in shape.items() if name not in constants} | kernels.UNFUSED
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    # As for PyTorch's allocations: with aligned pointers the compiler may choose packed 16-bit instructions.
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind.startswith("*")}
    source = ASTSource(kernel, signature, constants, aligned if kernel is kernels.reflect_kernel else None)
    asm = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options).asm
    return {"ptx": asm["ptx"], "magic": asm["cubin"][:4].hex()}


def main():
    results = {}
    for architecture, dtype in itertools.product((80, 90, 100), ("bf16", "fp16", "fp32")):
        normals = kernels.normals_kernel, [f"*{dtype}", "*i64", *["i32"] * 3], {"PAIRS": kernels.PAIRS_PER_PROGRAM}
        reflect = kernels.reflect_kernel, [*[f"*{dtype}"] * 4, "*fp32", "i32"], kernels.reflect_shape(3072)
        results[f"{architecture} {dtype}"] = [compiled(*kernel, architecture) for kernel in (normals, reflect)]
    print(json.dumps(results))


if __name__ == "__main__":
    main()
