from vllm.config import ParallelConfig


def agree(config: ParallelConfig, group, busy):
    return config.sync_dp_state(group, busy, False)
