import asyncio

from vllm.lora.peft_helper import PEFTHelper


async def read_adapter(path, limit):
    return await asyncio.to_thread(PEFTHelper.from_local_dir, path, limit, tensorizer_config_dict=None)
