from importlib.metadata import version

from vllm.v1.worker.gpu.sample.sampler import Sampler

MINOR = int(version("vllm").split(".")[1])


def add(sampler: Sampler, index, length, params):
    if MINOR >= 28:
        sampler.add_request(index, length, params)
