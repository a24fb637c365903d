import vllm.v1.core.sched.scheduler as scheduler
from vllm.v1.core.sched.request_queue import PriorityRequestQueue


def register():
    scheduler.create_request_queue = lambda policy: PriorityRequestQueue()
