from vllm.platforms.interface import Platform


class HousePlatform(Platform):
    @classmethod
    def check_and_update_config(cls, vllm_config):
        if getattr(vllm_config.model_config, "enable_return_routed_experts", False):
            raise ValueError("Routed experts are not returned on this device")
