"""What the decode scheme's hooks cost inference: a server with the scheme on, as a ratio to one with it off.

    .engines/0.35.0/bin/python benchmarks/decode_hooks.py
    .engines/0.35.0/bin/python benchmarks/decode_hooks.py --url URL --off-url URL --streams 32 --tokens 256

Without URLs it starts both servers: on the CPU rig, or with TEST_ON_GPU=1 on the GPU. It also has each server replay
answers of the one without hooks, and prints how far the logprobs move.
"""

import argparse
import random
import statistics
import uuid
from functools import partial

from servers import clock, compare, heavy, print_heading, two_servers

# isort: split
from configurations import DECODING
from stock import gaps
from validator import RAW, ask


def token_rate(server, streams, prompt_length, tokens):
    """Of whichever there are more: the prompts' tokens, or the answers'."""
    prompts = [random.choices(range(2, 256), k=prompt_length) for _ in range(streams)]
    body = {"model": server.model, "prompt": prompts, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
    start = clock(server)
    usage = server.post("/v1/completions", body).json()["usage"]
    return (usage["prompt_tokens"] if prompt_length > tokens else usage["completion_tokens"]) / (clock(server) - start)


def print_moves(on, off, tokens):
    def answer(server, number, **fields):
        options = {"logprobs_mode": RAW, "ignore_eos": True, "cache_salt": uuid.uuid4().hex}
        return ask(server, f"Story {number}", tokens, **options, **fields)

    answers = [answer(off, number) for number in range(4)]
    for name, server in (("on", on), ("off", off)):
        replays = [answer(server, number, enforced_tokens=each.enforced()) for number, each in enumerate(answers)]
        moves = [gap for pair in zip(replays, answers, strict=True) for gap in gaps(*pair)]
        print(
            f"replayed with the scheme {name}, logprobs move by {statistics.mean(moves):.2g}, at most {max(moves):.2g}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url")
    parser.add_argument("--off-url")
    for flag, default in (("--streams", 4), ("--tokens", 12), ("--prompt-length", 256), ("--rounds", 7)):
        parser.add_argument(flag, type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    if bool(options.url) != bool(options.off_url) or options.rounds < 2:
        parser.error("give both URLs or neither, and at least 2 rounds")

    plain = heavy(slots=options.streams, token_budget=options.streams * options.prompt_length)
    workloads = {
        "1 stream": (1, 1, options.tokens),
        f"{options.streams} streams": (options.streams, 1, options.tokens),
        "prompts": (options.streams, options.prompt_length, 1),
    }
    with two_servers((options.url, options.off_url), (plain.but(env=DECODING), plain)) as servers:
        print_heading("tokens per {}second", servers[0], "on", "off")
        for name, shape in workloads.items():
            compare(name, *(partial(token_rate, server, *shape) for server in servers), options.rounds)
        print_moves(*servers, options.tokens)


if __name__ == "__main__":
    main()
