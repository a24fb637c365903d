from vllm.v1.worker.gpu.sample.sampler import Sampler

inner = Sampler.add_request
SEEDS = []


def add_request(self, *args):
    SEEDS.append(args[2].seed)
    return inner(self, *args)


Sampler.add_request = add_request
