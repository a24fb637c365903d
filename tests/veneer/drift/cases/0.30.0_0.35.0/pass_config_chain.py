from vllm.v1.worker.gpu_worker import Worker


class PaddedWorker(Worker):
    def pads_tokens(self):
        passes = self.vllm_config.compilation_config.pass_config
        return passes.enable_sp
