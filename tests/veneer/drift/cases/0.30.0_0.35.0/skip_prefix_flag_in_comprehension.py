from vllm.v1.core.sched.scheduler import Scheduler


class AuditedScheduler(Scheduler):
    def uncached(self):
        return [key for key, item in self.requests.items() if item.skip_reading_prefix_cache]
