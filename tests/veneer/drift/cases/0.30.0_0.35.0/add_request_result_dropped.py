from vllm.v1.worker.gpu.sample.states import SamplingStates


class Recording(SamplingStates):
    def add_request(self, req_idx, sampling_params):
        super().add_request(req_idx, sampling_params)
        self.last = req_idx
