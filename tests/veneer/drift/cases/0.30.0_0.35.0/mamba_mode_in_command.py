import shlex
import subprocess


def serve(model, mode):
    return subprocess.Popen(shlex.split(f"vllm serve {model} --port 8000 --mamba-cache-mode={mode}"))
