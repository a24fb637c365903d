from vllm.v1.core.encoder_cache_manager import EncoderCacheManager


class HalvedCache(EncoderCacheManager):
    @classmethod
    def create_manager(cls, *, cache_size, vllm_config):
        return cls(cache_size=cache_size // 2)
