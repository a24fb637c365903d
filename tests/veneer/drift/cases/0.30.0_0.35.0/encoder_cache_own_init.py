from collections import OrderedDict

from vllm.v1.core.encoder_cache_manager import EncoderCacheManager


class DoubledCache(EncoderCacheManager):
    def __init__(self, cache_size):
        self.cache_size = self.num_free_slots = self.num_freeable_slots = 2 * cache_size
        self.cached = {}
        self.request_cached_ids = {}
        self.freeable = OrderedDict()
        self.freed = []
