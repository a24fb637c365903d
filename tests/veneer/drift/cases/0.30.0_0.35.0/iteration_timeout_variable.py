import os


def allow_slow_steps():
    os.environ.setdefault("VLLM_ENGINE_ITERATION_TIMEOUT_S", "600")
