"""A worker extension that adds a character to the file `replays` for each CUDA graph that is replayed."""

import os
from pathlib import Path

import torch


class Extension:
    """vLLM imports this name in each worker, which is all that is needed."""


def counted_replay(graph, replay=torch.cuda.CUDAGraph.replay):
    with Path(os.environ["CPU_RIG_TRACE"]).with_name("replays").open("a") as file:
        file.write(".")
    replay(graph)


torch.cuda.CUDAGraph.replay = counted_replay
