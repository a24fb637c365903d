from vllm.v1.core.sched.scheduler import Scheduler

_original = Scheduler._try_schedule_encoder_inputs


def _schedule(self, request, num_computed_tokens, num_new_tokens, encoder_compute_budget, **kwargs):
    if request.priority < 0:
        return [], 0, encoder_compute_budget, []
    return _original(self, request, num_computed_tokens, num_new_tokens, encoder_compute_budget, **kwargs)


Scheduler._try_schedule_encoder_inputs = _schedule
