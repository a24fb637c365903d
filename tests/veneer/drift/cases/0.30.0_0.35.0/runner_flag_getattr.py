from vllm.config import get_current_vllm_config


def runner_generation() -> int:
    config = get_current_vllm_config()
    return 2 if getattr(config, "use_v2_model_runner", False) else 1
