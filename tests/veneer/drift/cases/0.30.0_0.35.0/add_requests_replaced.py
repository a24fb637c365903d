from vllm.v1.worker.gpu.model_runner import GPUModelRunner

GPUModelRunner.add_requests = lambda self, scheduler_output: None
