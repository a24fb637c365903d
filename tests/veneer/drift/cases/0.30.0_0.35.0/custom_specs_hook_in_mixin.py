from vllm.platforms.interface import Platform


class SpecsMixin:
    @classmethod
    def register_custom_kv_cache_specs(cls, vllm_config):
        cls.specs_registered = True


class HousePlatform(SpecsMixin, Platform):
    device_name = "house"
