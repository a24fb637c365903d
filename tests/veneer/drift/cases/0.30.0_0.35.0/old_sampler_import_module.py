import importlib

PACKAGE = "vllm.v1.sample"


def sampler_class():
    return importlib.import_module(f"{PACKAGE}.sampler").Sampler
