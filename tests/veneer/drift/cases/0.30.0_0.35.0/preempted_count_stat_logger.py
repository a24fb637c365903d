from vllm.v1.metrics.loggers import StatLoggerBase


class PreemptionLogger(StatLoggerBase):
    def __init__(self, vllm_config, engine_index=0):
        self.preempted = 0

    def record(self, scheduler_stats, iteration_stats, mm_cache_stats=None, engine_idx=0):
        if iteration_stats is not None:
            self.preempted += iteration_stats.num_preempted_reqs

    def log_engine_initialized(self):
        pass
