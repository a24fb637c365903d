from vllm.v1.worker.gpu.sample.sampler import Sampler

inner = Sampler.add_request
SEEDS = {}


def add_request(self, req_idx, *args):
    SEEDS[req_idx] = args[-1].seed
    return inner(self, req_idx, *args)


Sampler.add_request = add_request
