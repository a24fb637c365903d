from vllm.v1.core.kv_cache_manager import KVCacheManager


class Hoarding(KVCacheManager):
    def free(self, request):
        self.kept = request
