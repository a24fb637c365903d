from vllm.v1.executor.uniproc_executor import UniProcExecutor


class SnapshotExecutor(UniProcExecutor):
    def restore(self):
        self.collective_rpc("restore_snapshot")
        self.is_sleeping = False
