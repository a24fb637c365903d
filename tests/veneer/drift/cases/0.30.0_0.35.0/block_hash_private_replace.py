import dataclasses

from vllm.v1.core.kv_cache_utils import KVCacheBlock


def anonymous(block: KVCacheBlock):
    return dataclasses.replace(block, _block_hash=None)
