from vllm.v1.core.encoder_cache_manager import EncoderCacheManager


def reset(self):
    self.cached.clear()
    self.freeable.clear()
    self.freed.clear()
    self.num_free_slots = self.num_freeable_slots = self.cache_size


setattr(EncoderCacheManager, "reset", reset)
