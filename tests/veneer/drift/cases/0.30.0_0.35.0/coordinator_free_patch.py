from vllm.v1.core.kv_cache_coordinator import KVCacheCoordinator

stock = KVCacheCoordinator.free
PINNED = set()


def free(self, request_id):
    if request_id not in PINNED:
        stock(self, request_id)


setattr(KVCacheCoordinator, "free", free)
