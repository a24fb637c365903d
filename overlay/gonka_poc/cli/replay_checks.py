"""The checks of inference validation. Each returns what it saw, or raises CheckFailed."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from gonka_poc.cli.client import Client
from gonka_poc.cli.outcome import expect
from gonka_poc.replay.fields import EXECUTOR_AT_FAULT
from gonka_poc.replay.modes import PROCESSED, RAW
from gonka_poc.replay.similarity import TopLogprobs, similarity

CHAT = "/v1/chat/completions"
PROMPT = "Tell me about the sea."
LENGTH = 24
TOP = 5
REMOVED = -9999.0

Positions = list[dict[str, Any]]


def chat_body(model: str, **fields: Any) -> dict[str, Any]:
    messages = [{"role": "user", "content": PROMPT}]
    sampling = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "seed": 1}
    length = {"max_tokens": LENGTH, "min_tokens": LENGTH}
    return {"model": model, "messages": messages, "logprobs": True, "top_logprobs": TOP} | sampling | length | fields


def _tokens(positions: Positions) -> list[str]:
    return [position["token"] for position in positions]


def _tops(positions: Positions) -> list[TopLogprobs]:
    return [{entry["token"]: entry["logprob"] for entry in position["top_logprobs"]} for position in positions]


def _enforcing(tokens: list[str]) -> dict[str, Any]:
    return {"tokens": [{"token": token} for token in tokens]}


@dataclass
class ReplayChecks:
    client: Client
    model: str
    threshold: float

    def _chat(self, **fields: Any) -> Positions:
        (choice,) = self.client.call(CHAT, chat_body(self.model, **fields)).json()["choices"]
        expect(choice["logprobs"], "the answer has no logprobs")
        return list(choice["logprobs"]["content"])

    def _stream(self, **fields: Any) -> Positions:
        body = chat_body(self.model, stream=True, stream_options={"include_usage": True}, **fields)
        answer = self.client.call(CHAT, body)
        events = [line.removeprefix("data: ") for line in answer.text.split("\n") if line.startswith("data: ")]
        expect(answer.status == 200 and events[-1:] == ["[DONE]"], f"the stream did not end in [DONE]: {answer}")
        chunks = [json.loads(event) for event in events[:-1]]
        expect(chunks[-1].get("usage"), f"the stream ended without usage: {events[-2]}")
        logprobs = [choice.get("logprobs") for chunk in chunks for choice in chunk["choices"]]
        return [position for part in logprobs if part for position in part["content"]]

    @functools.cached_property
    def _answer(self) -> Positions:
        return self._chat(logprobs_mode=PROCESSED)

    def token_ids(self) -> str:
        body = {"model": self.model, "prompt": PROMPT, "max_tokens": 2, "logprobs": TOP}
        completion = self.client.call("/v1/completions", body).json()["choices"][0]["logprobs"]
        chat = [*self._answer, *self._stream(max_tokens=4, min_tokens=4)]
        expect(len(chat) == LENGTH + 4, f"{len(chat)} of {LENGTH + 4} tokens have logprobs")
        tops = [*_tops(chat), *completion["top_logprobs"]]
        for token in (*_tokens(chat), *completion["tokens"], *(token for top in tops for token in top)):
            expect(token.isascii() and token.isdigit(), f"logprobs hold {token!r}, not an id")
        return "in chat, streamed chat and completions"

    def logprobs_modes(self) -> str:
        def fewest_tokens_left(mode: str) -> int:
            positions = self._chat(logprobs_mode=mode, top_k=2, max_tokens=8, min_tokens=8)
            return min(sum(logprob > REMOVED for logprob in top.values()) for top in _tops(positions))

        with ThreadPoolExecutor(2) as pool:
            raw, processed = pool.map(fewest_tokens_left, (RAW, PROCESSED))
        expect(raw == TOP, "a request for raw logprobs got them after top-k")
        expect(processed < TOP, "a request for processed logprobs got them before top-k")
        return "raw and processed, side by side"

    def replay(self) -> str:
        tokens = _tokens(self._answer)
        replayed = self._stream(logprobs_mode=PROCESSED, seed=2, enforced_tokens=_enforcing(tokens))
        expect(_tokens(replayed) == tokens, "the replay has other tokens than the enforced ones")
        score = similarity(_tops(self._answer), _tops(replayed))
        expect(score > self.threshold, f"its own answer scores {score:.4f}, not above {self.threshold}")
        return f"its own answer scores {score:.4f}, above {self.threshold}"

    def grammar(self) -> str:
        tokens = _tokens(self._answer)[:8]
        schema = {"name": "flag", "schema": {"type": "string", "enum": ["selftest"]}}
        replayed = self._chat(
            logprobs_mode=RAW,
            enforced_tokens=_enforcing(tokens),
            response_format={"type": "json_schema", "json_schema": schema},
            include_reasoning=False,  # or the grammar would wait for the end of the reasoning
            max_tokens=len(tokens),
            min_tokens=0,
        )
        expect(_tokens(replayed) == tokens, "under a grammar the replay has other tokens than the enforced ones")
        masked = sum(position["logprob"] == REMOVED for position in replayed)
        expect(masked == 1, f"the grammar masked {masked} enforced tokens, and not just the first that broke it")
        return "gives way to a token that breaks it"

    def bad_id(self) -> str:
        answer = self.client.call(CHAT, chat_body(self.model, enforced_tokens=_enforcing([str(2**31 - 1)])))
        expect(answer.status == 400, f"an id outside the vocabulary got status {answer.status}, not 400")
        expect(answer.json(400)["error"]["param"] == EXECUTOR_AT_FAULT, f"the wrong error.param: {answer}")
        self._chat(max_tokens=1, min_tokens=0)
        return f"400 with error.param {EXECUTOR_AT_FAULT}, and the engine lives"
