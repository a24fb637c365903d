from vllm.v1.worker.gpu.sample.sampler import Sampler


def add(sampler: Sampler, index, length, params):
    try:
        sampler.add_request(index, length, params)
    except TypeError:
        sampler.add_request(index, params)
