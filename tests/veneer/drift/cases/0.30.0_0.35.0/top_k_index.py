from vllm.v1.worker.gpu.sample.states import SamplingStates


def limits(states: SamplingStates, *step):
    top_k, top_p, *_ = states.get_top_k_top_p(*step)
    return top_k, states.get_top_k_top_p(*step)[1]
