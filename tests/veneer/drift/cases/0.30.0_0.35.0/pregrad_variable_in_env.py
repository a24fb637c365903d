import os
import subprocess


def serve(model):
    env = dict(os.environ, VLLM_ENABLE_PREGRAD_PASSES="0")
    return subprocess.Popen(["vllm", "serve", model], env=env)
