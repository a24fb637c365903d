from vllm.engine.arg_utils import EngineArgs


def arguments(model, heads):
    return EngineArgs(model=model, speculative_config={"method": "medusa", "model": heads})
