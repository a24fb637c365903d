from vllm.v1.core.sched.async_scheduler import AsyncScheduler


class CountingScheduler(AsyncScheduler):
    tokens = 0

    def _update_request_with_output(self, *args, **kwargs):
        new, stopped = super()._update_request_with_output(*args, **kwargs)
        self.tokens += len(new)
        return new, stopped
