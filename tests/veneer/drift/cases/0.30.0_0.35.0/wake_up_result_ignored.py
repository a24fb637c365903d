from vllm.v1.engine.async_llm import AsyncLLM


async def wake(engine: AsyncLLM):
    await engine.wake_up(["weights"])
