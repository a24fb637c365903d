from vllm.v1.kv_offload.base import OffloadingManager


class RecencyManager(OffloadingManager):
    def touch(self, keys, req_context):
        self.recent = list(keys)
