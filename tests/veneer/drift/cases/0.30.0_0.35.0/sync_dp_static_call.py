from vllm.config import ParallelConfig


def agree(group, busy):
    return ParallelConfig.sync_dp_state(group, has_unfinished=busy, pending_pause=False)
