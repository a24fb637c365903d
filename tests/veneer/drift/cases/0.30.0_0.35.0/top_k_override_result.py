from vllm.v1.worker.gpu.sample.states import SamplingStates


class Unfiltered(SamplingStates):
    def get_top_k_top_p(self, *args, **kwargs):
        return None, None
