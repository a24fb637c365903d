from vllm.v1.worker.worker_base import WorkerBase


class HouseWorker(WorkerBase):
    def set_kv_cache_layout(self, kv_cache_layout):
        self.layout = kv_cache_layout
