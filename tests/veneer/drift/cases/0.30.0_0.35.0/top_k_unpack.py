from vllm.v1.worker.gpu.sample.sampler import Sampler


def limits(sampler: Sampler, *step):
    top_k, top_p = sampler.sampling_states.get_top_k_top_p(*step)
    return top_k, top_p
