from vllm.v1.worker.gpu_worker import Worker


class CachelessWorker(Worker):
    def get_kv_cache_spec(self):
        return {}
