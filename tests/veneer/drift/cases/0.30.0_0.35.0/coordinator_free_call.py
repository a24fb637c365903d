from vllm.v1.core.kv_cache_manager import KVCacheManager


def release(manager: KVCacheManager, request):
    manager.coordinator.free(request.request_id)
