import os

TRACING = os.getenv("VLLM_HOUSE_TRACE") == "1"
os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
