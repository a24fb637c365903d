import asyncio

from vllm.v1.engine.async_llm import AsyncLLM


class Rollout:
    def __init__(self, engine_args):
        self.engine = AsyncLLM.from_engine_args(engine_args)

    async def drain(self):
        await asyncio.wait_for(self.engine.pause_generation(wait_for_inflight_requests=True), 60)
