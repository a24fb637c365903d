from vllm.v1.core.sched.scheduler import Scheduler


class ShardedScheduler(Scheduler):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.pcp_world_size = self.parallel_config.prefill_context_parallel_size

    def share(self, tokens):
        return tokens // self.pcp_world_size
