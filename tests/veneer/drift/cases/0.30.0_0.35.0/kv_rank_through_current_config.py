from vllm.config import get_current_vllm_config


def port(base):
    if (transfer := get_current_vllm_config().kv_transfer_config) is None:
        return base
    return base + transfer.kv_rank
