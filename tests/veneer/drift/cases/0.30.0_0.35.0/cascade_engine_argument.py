from vllm import LLM


def build(model):
    return LLM(model=model, disable_cascade_attn=True)
