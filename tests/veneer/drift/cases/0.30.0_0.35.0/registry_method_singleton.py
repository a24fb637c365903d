from vllm.multimodal import MULTIMODAL_REGISTRY


def is_multimodal(model_config):
    return MULTIMODAL_REGISTRY.supports_multimodal_inputs(model_config)
