"""Counts the launches and the memory traffic of code as it runs on a CPU, with Triton's kernels in the interpreter.

A PyTorch operation is one launch, unless it only allocates or makes a view. It reads each operand once, however it is
broadcast, and writes each result once. For a kernel, every load and store that it executes counts; but a vector that
all its programs share, the mirror or the seeds, counts once, as a broadcast operand does.
"""

import math
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
NO_WORK = {aten.empty, aten.empty_like, aten.empty_strided, aten._unsafe_view}
FIRST_IS_NOT_READ = {aten.copy_, aten.zeros_like}
GATHERS = {aten.index, aten.index_select, aten.gather}


def _bytes(tree):
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
    return sum(t.itemsize * math.prod(n for n, step in zip(t.shape, t.stride(), strict=True) if step) for t in tensors)


class Counter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.launches = self.bytes = 0
        self.shared = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        kind = operation.overloadpacket
        if not operation.is_view and kind not in NO_WORK:
            first = result if kind in GATHERS else None if kind in FIRST_IS_NOT_READ else args[0]
            self.launches += 1
            self.bytes += _bytes([first, args[1:], result])
        return result

    def launching(self, run):
        def counting(kernel, *args, **kwargs):
            self.shared = [arg for arg in args if isinstance(arg, torch.Tensor) and arg.dim() == 1]
            self.launches += 1
            self.bytes += _bytes(self.shared)
            with _disable_current_modes():  # the interpreter's own use of PyTorch
                return run(kernel, *args, **kwargs)

        return counting

    def accessing(self, access, place_of_mask):
        def counting(builder, pointers, *args, **kwargs):
            addresses = pointers.data[args[place_of_mask].data.astype(bool)]
            if len(addresses) and not any(0 <= int(addresses[0]) - t.data_ptr() < t.nbytes for t in self.shared):
                self.bytes += len(addresses) * pointers.get_element_ty().primitive_bitwidth // 8
            return access(builder, pointers, *args, **kwargs)

        return counting


def counted(work):
    """The launches and bytes of `work()`."""
    from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder

    counter = Counter()
    load, store = InterpreterBuilder.create_masked_load, InterpreterBuilder.create_masked_store
    with (
        patch.object(InterpretedFunction, "run", counter.launching(InterpretedFunction.run)),
        patch.object(InterpreterBuilder, "create_masked_load", counter.accessing(load, 0)),
        patch.object(InterpreterBuilder, "create_masked_store", counter.accessing(store, 1)),
        counter,
    ):
        work()
    return counter.launches, counter.bytes
