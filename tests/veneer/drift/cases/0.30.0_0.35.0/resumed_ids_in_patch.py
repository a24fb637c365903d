import functools

from vllm.v1.core.sched.scheduler import Scheduler

RESUMED = []


def counting(schedule):
    @functools.wraps(schedule)
    def wrapper(self, *args, **kwargs):
        output = schedule(self, *args, **kwargs)
        RESUMED.extend(output.scheduled_cached_reqs.resumed_req_ids)
        return output

    return wrapper


Scheduler.schedule = counting(Scheduler.schedule)
