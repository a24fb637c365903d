from vllm.v1.core.sched.scheduler import Scheduler


class FairScheduler(Scheduler):
    def __init__(
        self, vllm_config, kv_cache_config, structured_output_manager, block_size,
        hash_block_size=None, include_finished_set=False, log_stats=False,
    ):
        super().__init__(vllm_config, kv_cache_config, structured_output_manager, block_size, hash_block_size)
        self.shares = {}
