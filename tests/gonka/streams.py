"""Long generations that run in the background while a test does something else."""

import contextlib
import json
import threading

import torch
from client import PATIENCE_SEC, wait_until
from transformers import AutoModelForCausalLM


class Stream(threading.Thread):
    def __init__(self, server, number, prompt_length=8, **fields):
        super().__init__()
        self.prompt = [10 + number + position for position in range(prompt_length)]
        room = server.get("/v1/models").json()["data"][0]["max_model_len"] - prompt_length
        body = {"model": server.model, "prompt": self.prompt, "max_tokens": min(room, 20_000), "temperature": 0}
        options = {"stream": True, "ignore_eos": True, "return_token_ids": True}
        self.response = server.post("/v1/completions", body | options | fields, stream=True)
        assert self.response.status_code == 200, self.response.text
        self.tokens, self.endings, self.complete, self.hang_up = [], [], False, False
        self.start()

    def run(self):
        with self.response:
            for line in filter(None, self.response.iter_lines(chunk_size=None)):
                self.complete = line == b"data: [DONE]"
                if self.complete or self.hang_up:
                    return
                for choice in json.loads(line.removeprefix(b"data: "))["choices"]:
                    self.tokens += choice["token_ids"] or []
                    self.endings += filter(None, [choice["finish_reason"]])

    def wait_for_tokens(self, count):
        wait_until(lambda: len(self.tokens) >= count or not self.is_alive(), f"the stream has {count} tokens")
        assert len(self.tokens) >= count, self.endings


@contextlib.contextmanager
def generations(server, count, **fields):
    streams = [Stream(server, number, **fields) for number in range(count)]
    try:
        for stream in streams:
            stream.wait_for_tokens(1)
        yield streams
    finally:
        for stream in streams:
            stream.hang_up = True
        for stream in streams:
            stream.join(PATIENCE_SEC)


def assert_greedy(streams, folder):
    """Each token is the one that transformers ranks first, or ties with it."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for stream in streams:
        with torch.no_grad():
            logits = model(torch.tensor([stream.prompt + stream.tokens])).logits[0, len(stream.prompt) - 1 : -1]
        chosen = logits[range(len(stream.tokens)), stream.tokens]
        assert (logits.max(dim=-1).values - chosen).max() < 0.001
