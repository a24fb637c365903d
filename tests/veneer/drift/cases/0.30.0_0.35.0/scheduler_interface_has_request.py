from vllm.v1.core.sched.interface import SchedulerInterface


class RemoteScheduler(SchedulerInterface):
    def __init__(self, *args, **kwargs):
        self.peer = None

    def _forward(self, *args, **kwargs):
        return self.peer.send(args, kwargs)

    schedule = _forward
    get_grammar_bitmask = _forward
    update_from_output = _forward
    update_draft_token_ids = _forward
    update_draft_token_ids_in_output = _forward
    add_request = _forward
    finish_requests = _forward
    get_num_unfinished_requests = _forward
    has_finished_requests = _forward
    pause_state = _forward
    set_pause_state = _forward
    reset_prefix_cache = _forward
    reset_encoder_cache = _forward
    get_request_counts = _forward
    make_stats = _forward
    shutdown = _forward
