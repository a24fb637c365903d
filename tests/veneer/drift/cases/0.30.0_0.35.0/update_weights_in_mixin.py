from vllm import LLM


class CountingLLM(LLM):
    updates = 0

    def update_weights(self, request):
        self.updates += 1
        return super().update_weights(request)
