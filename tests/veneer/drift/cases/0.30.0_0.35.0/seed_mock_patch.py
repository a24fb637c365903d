from unittest import mock

import torch


def _seed(seed):
    torch.manual_seed(seed)


def register():
    mock.patch("vllm.v1.worker.gpu_worker.set_random_seed", _seed).start()
