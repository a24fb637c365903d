from vllm.v1.core.kv_cache_utils import KVCacheBlock


def cached(blocks: list[KVCacheBlock]):
    return [block for block in blocks if block.block_hash is not None]
