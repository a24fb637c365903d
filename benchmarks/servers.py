"""What the benchmarks of two servers share: starting them, their clocks, and taking turns."""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "gonka"))

from client import Server
from configurations import Configuration
from launching import ON_GPU, running
from models import Models


def heavy(**changes):
    """A model whose forward pass outweighs the engine's own work."""
    if not ON_GPU:
        return Configuration("overlay", model="wide", **changes)
    return Configuration("overlay", model="large", dtype="bfloat16", **changes).but("--gpu-memory-utilization=0.4")


def given(url):
    server = Server(url.rstrip("/"), "", os.environ.get("VLLM_API_KEY"))
    server.model = server.get("/v1/models").json()["data"][0]["id"]
    return server


@contextlib.contextmanager
def two_servers(urls, configurations):
    """Those at the URLs if both are given, and otherwise new ones."""
    if all(urls):
        yield [given(url) for url in urls]
        return
    with contextlib.ExitStack() as stack:
        models = Models(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        folders = (Path(tempfile.mkdtemp(dir=models.folder)) for _ in configurations)
        yield [stack.enter_context(running(each, models, next(folders))) for each in configurations]


def on_the_rig(server):
    return server.process is not None and not ON_GPU


def clock(server):
    """On the rig, the CPU seconds of the server's processes, which other load disturbs less. Elsewhere wall time."""
    if not on_the_rig(server):
        return time.perf_counter()
    root = psutil.Process(server.process.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (root, *root.children(recursive=True)))


def compare(name, ours, theirs, rounds):
    """Prints the median of each rate and of their ratio, which it returns. They take turns at going first."""
    rates = {ours: [], theirs: []}
    for round_ in range(1 + rounds):  # the first warms up
        for rate in (ours, theirs) if round_ % 2 else (theirs, ours):
            rates[rate].append(rate())
    warm = [series[1:] for series in rates.values()]
    low, ratio, high = statistics.quantiles(mine / peer for mine, peer in zip(*warm, strict=True))
    medians = "".join(f"{statistics.median(series):10.1f}" for series in warm)
    print(f"{name:<14}{medians}{ratio:8.3f}  {low:.3f} to {high:.3f}", flush=True)
    return ratio


def print_heading(unit, server, ours, theirs):
    print(f"{unit.format('CPU ' if on_the_rig(server) else '')}, medians; load average {os.getloadavg()[0]:.1f}")
    print(f"{'':<14}{ours:>10}{theirs:>10}{'ratio':>8}  quartiles")
