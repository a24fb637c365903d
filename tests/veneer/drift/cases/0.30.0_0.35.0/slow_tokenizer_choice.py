from vllm.config import ModelConfig


def slow_config(model):
    return ModelConfig(model=model, tokenizer_mode="slow")
