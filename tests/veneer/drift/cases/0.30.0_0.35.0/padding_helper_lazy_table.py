import importlib


def _torch_utils():
    return importlib.import_module("vllm.utils.torch_utils")


def pad(rows, dtype):
    return _torch_utils().make_tensor_with_pad(rows, 0, dtype)
