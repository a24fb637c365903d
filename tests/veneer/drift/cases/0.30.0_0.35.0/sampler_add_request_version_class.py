import vllm
from vllm.v1.worker.gpu.sample.sampler import Sampler


class Counting(Sampler):
    if vllm.__version_tuple__[:2] < (0, 31):

        def add_request(self, req_idx, prompt_len, sampling_params):
            super().add_request(req_idx, prompt_len, sampling_params)

    else:

        def add_request(self, req_idx, sampling_params):
            super().add_request(req_idx, sampling_params)
