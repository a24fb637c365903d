"""A worker extension that records how the model runner admits requests and samples, with or without the overlay.

Each call adds a line to operations.jsonl: the name of every torch function and Triton kernel, in order.
"""

import functools
import json
import os
from pathlib import Path

import torch
from triton.runtime.interpreter import InterpretedFunction
from vllm.v1.worker.gpu.model_runner import GPUModelRunner


class Extension:
    """vLLM imports this name in each worker, which is all that is needed."""


class Recorder(torch.overrides.TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names, self.in_kernel = [], False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        # Reading an attribute, such as a shape, is no operation.
        if not self.in_kernel and function.__name__ != "__get__":
            self.names.append(function.__name__)
        return function(*args, **kwargs or {})

    def launching(self, run):
        def recorded(kernel, *args, **kwargs):
            self.names.append(f"kernel {kernel.fn.__name__}")
            self.in_kernel = True
            try:
                return run(kernel, *args, **kwargs)
            finally:
                self.in_kernel = False

        return recorded


def record(method):
    @functools.wraps(method)
    def recorded(*args, **kwargs):
        run, recorder = InterpretedFunction.run, Recorder()
        InterpretedFunction.run = recorder.launching(run)
        try:
            with torch.compiler.set_stance("force_eager"), recorder:
                result = method(*args, **kwargs)
        finally:
            InterpretedFunction.run = run
        with Path(os.environ["CPU_RIG_TRACE"]).with_name("operations.jsonl").open("a") as file:
            print(json.dumps([method.__name__, recorder.names]), file=file)
        return result

    return recorded


GPUModelRunner.add_requests = record(GPUModelRunner.add_requests)
GPUModelRunner.sample = record(GPUModelRunner.sample)
