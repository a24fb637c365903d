from vllm.v1.worker.gpu.pp_utils import PPHandler


class Counting:
    sent = 0

    def broadcast_drafts(self, draft_tokens, input_batch):
        self.sent += input_batch.num_reqs
        super().broadcast_drafts(draft_tokens, input_batch)


class Handler(Counting, PPHandler):
    pass
