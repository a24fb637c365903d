from vllm.v1.engine.input_processor import InputProcessor


async def prepare(processor: InputProcessor, name, prompt, params):
    return await processor.process_inputs_async(name, prompt, params, ("generate",))
