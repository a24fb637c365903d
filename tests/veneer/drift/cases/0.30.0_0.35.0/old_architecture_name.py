from vllm import LLM


def build(model):
    return LLM(model, hf_overrides={"architectures": ["LLaMAForCausalLM"]})
