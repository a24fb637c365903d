from vllm.v1.engine.async_llm import AsyncLLM


class Profiled(AsyncLLM):
    async def start_profile(self, profile_prefix=None):
        await super().start_profile(profile_prefix or "house")
