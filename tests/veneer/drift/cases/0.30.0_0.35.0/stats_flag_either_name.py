from vllm.v1.core.sched.scheduler import Scheduler


def collects(scheduler: Scheduler):
    for name in ("collect_stats", "log_stats"):
        if hasattr(scheduler, name):
            return getattr(scheduler, name)
    raise RuntimeError("unknown vLLM")
