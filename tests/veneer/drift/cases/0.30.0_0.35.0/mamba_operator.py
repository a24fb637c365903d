import torch


def mix(hidden, output, name):
    torch.ops.vllm.mamba_mixer(hidden, output, name)
