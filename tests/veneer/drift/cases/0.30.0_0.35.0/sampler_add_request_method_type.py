import types

from vllm.v1.worker.gpu.sample.sampler import Sampler


def watch(sampler: Sampler, lengths: dict):
    inner = sampler.add_request

    def add_request(self, index, prompt_len, params):
        lengths[index] = prompt_len
        inner(index, prompt_len, params)

    sampler.add_request = types.MethodType(add_request, sampler)
