import os

os.environ.setdefault("VLLM_MARLIN_INPUT_DTYPE", "int8")
