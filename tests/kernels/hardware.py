"""Where the kernels run: on the GPU if there is one, or else in Triton's interpreter. Import this before Triton."""

import os

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
os.environ["TRITON_INTERPRET"] = "0" if ON_GPU else "1"


def round_bfloat16_as_a_gpu_does():
    """The interpreter cuts the low bits off, where compiled code rounds to the nearest."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    cast = InterpreterBuilder.cast_impl

    def rounding_cast(builder, source, target):
        if (source.dtype.scalar, target.scalar) == (tl.float32, tl.bfloat16):
            data = torch.tensor(source.data).bfloat16().view(torch.uint16).numpy()
        elif (source.dtype.scalar, target.scalar) == (tl.bfloat16, tl.float32):
            data = (source.data.astype(np.uint32) << 16).view(np.float32)
        else:
            return cast(builder, source, target)
        return TensorHandle(data, target.scalar)

    InterpreterBuilder.cast_impl = rounding_cast


if not ON_GPU:
    round_bfloat16_as_a_gpu_does()
