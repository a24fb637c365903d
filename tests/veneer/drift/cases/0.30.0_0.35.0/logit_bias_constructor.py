from vllm.v1.worker.gpu.sample.logit_bias import LogitBiasState


def small_state(device):
    return LogitBiasState(8, device)
