from operator import attrgetter

from vllm.config import VllmConfig


def fingerprint(config: VllmConfig):
    return attrgetter("cache_config.block_size", "cache_config.mamba_cache_mode")(config)
