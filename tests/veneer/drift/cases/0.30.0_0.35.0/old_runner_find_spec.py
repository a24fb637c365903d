from importlib.util import find_spec

from vllm.v1.worker.gpu.model_runner import GPUModelRunner

RUNNERS = [GPUModelRunner]
if find_spec("vllm.v1.worker.gpu_model_runner") is not None:
    from vllm.v1.worker.gpu_model_runner import GPUModelRunner as OldRunner

    RUNNERS.append(OldRunner)
