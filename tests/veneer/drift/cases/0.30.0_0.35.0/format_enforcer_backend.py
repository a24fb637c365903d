from vllm import LLM


def build(model):
    return LLM(model, structured_outputs_config={"backend": "lm-format-enforcer"})
