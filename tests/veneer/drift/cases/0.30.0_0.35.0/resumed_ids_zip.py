from vllm.v1.core.sched.output import CachedRequestData


def resumed(steps: list[CachedRequestData], times: list[float]):
    for step, time in zip(steps, times):
        yield time, step.resumed_req_ids
