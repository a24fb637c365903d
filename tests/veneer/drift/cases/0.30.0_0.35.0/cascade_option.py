import subprocess


def serve(model):
    return subprocess.Popen(["vllm", "serve", model, "--disable-cascade-attn"])
