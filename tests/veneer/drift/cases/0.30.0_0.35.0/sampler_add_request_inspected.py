import inspect

from vllm.v1.worker.gpu.sample.sampler import Sampler

TAKES_LENGTH = len(inspect.signature(Sampler.add_request).parameters) == 4


def add(sampler: Sampler, index, length, params):
    if TAKES_LENGTH:
        sampler.add_request(index, length, params)
    else:
        sampler.add_request(index, params)
