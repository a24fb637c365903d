"""Tokens per second with the overlay, as a ratio to stock vLLM's in the same run.

    .engines/0.35.0/bin/python benchmarks/sampler_throughput.py
    .engines/0.35.0/bin/python benchmarks/sampler_throughput.py --url URL --stock-url URL --streams 64 --tokens 256

Without URLs it starts both servers on the CPU rig, and counts the CPU seconds of their processes, which other load
disturbs less. With URLs it counts wall time; start the stock server with --logprobs-mode processed_logprobs.
Exits with 1 if an ordinary workload is below 0.98.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "gonka"))

from client import Server
from configurations import Configuration
from launching import running
from models import Models
from stock import without_overlay
from validator import PROCESSED, ask, enforcing

TARGET = 0.98
SAMPLING = {"temperature": 0.8, "top_p": 0.9, "ignore_eos": True}


def workloads(tokens):
    """Stock vLLM ignores the enforced tokens, so a replay is measured against ordinary generation."""
    inference = {"stream": True, "logprobs_mode": PROCESSED}
    return {
        "no logprobs": {"logprobs": False, "top_logprobs": 0, "seed": None},
        "inference": inference,
        "replay": inference | {"enforced_tokens": enforcing(40 + index % 50 for index in range(tokens))},
    }


def clock(server):
    if server.process is None:
        return time.perf_counter()
    root = psutil.Process(server.process.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (root, *root.children(recursive=True)))


def rate(server, fields, options):
    def generate(number):
        return ask(server, f"Story {number}", options.tokens, **SAMPLING | fields).usage["completion_tokens"]

    start = clock(server)
    with ThreadPoolExecutor(options.streams) as pool:
        tokens = sum(pool.map(generate, range(options.streams)))
    return tokens / (clock(server) - start)


def measure(ours, stock, fields, options):
    """The median rates, and each round's ratio. The servers take turns at going first."""
    rates = {ours.url: [], stock.url: []}
    for round_ in range(options.rounds + 1):
        for server in (ours, stock) if round_ % 2 else (stock, ours):
            rates[server.url].append(rate(server, fields, options))
    warm = [series[1:] for series in rates.values()]
    return *map(statistics.median, warm), [mine / theirs for mine, theirs in zip(*warm, strict=True)]


def given(url):
    server = Server(url.rstrip("/"), "", os.environ.get("VLLM_API_KEY"))
    server.model = server.get("/v1/models").json()["data"][0]["id"]
    return server


def started(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    configuration = Configuration("overlay").but(f"--logprobs-mode={PROCESSED}")
    for each in (configuration, without_overlay(configuration)):
        (folder / each.name).mkdir()
        yield stack.enter_context(running(each, Models(folder), folder / each.name))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url")
    parser.add_argument("--stock-url")
    for flag, default in (("--streams", 4), ("--tokens", 12), ("--rounds", 20)):
        parser.add_argument(flag, type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    if bool(options.url) != bool(options.stock_url) or options.rounds < 2:
        parser.error("give both URLs or neither, and at least 2 rounds")

    with contextlib.ExitStack() as stack:
        ours, stock = map(given, (options.url, options.stock_url)) if options.url else started(stack)
        print(f"tokens per {'second' if options.url else 'CPU second'}, medians of {options.rounds} rounds")
        print(f"{'workload':<14}{'overlay':>9}{'stock':>9}{'ratio':>8}  quartiles")
        too_slow = False
        for name, fields in workloads(options.tokens).items():
            mine, theirs, ratios = measure(ours, stock, fields, options)
            low, ratio, high = statistics.quantiles(ratios)
            print(f"{name:<14}{mine:9.1f}{theirs:9.1f}{ratio:8.3f}  {low:.3f} to {high:.3f}", flush=True)
            too_slow |= ratio < TARGET and "enforced_tokens" not in fields
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main())
