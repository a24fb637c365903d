"""What Gonka's Go side does with a server: it stores an answer, has it replayed, and compares the two."""

import json
import math
from dataclasses import dataclass, field

CHAT = "/v1/chat/completions"
RAW, PROCESSED = "raw_logprobs", "processed_logprobs"
REMOVED = -9999.0
GO_FIELDS = {"logprobs": True, "top_logprobs": 5, "skip_special_tokens": False, "return_token_ids": True, "seed": 7}


@dataclass
class Answer:
    """One choice. Tokens are strings, as they came."""

    positions: list = field(default_factory=list)
    token_ids: list = field(default_factory=list)
    messages: list = field(default_factory=list)  # the message, or each delta
    finish_reason: str | None = None
    prompt: list | None = None
    usage: dict | None = None

    @property
    def tokens(self):
        return [position["token"] for position in self.positions]

    @property
    def ids(self):
        return [int(token) for token in self.tokens]

    @property
    def logprobs(self):
        return [position["logprob"] for position in self.positions]

    @property
    def tops(self):
        return [{top["token"]: top["logprob"] for top in position["top_logprobs"]} for position in self.positions]

    def text(self, part="content"):
        return "".join(message.get(part) or "" for message in self.messages)

    def enforced(self):
        return {
            "tokens": [{"token": t, "top_tokens": list(top)} for t, top in zip(self.tokens, self.tops, strict=True)]
        }


def enforcing(tokens):
    return {"tokens": [{"token": str(token)} for token in tokens]}


def request_body(server, text="Hello", max_tokens=12, **fields):
    usage = {"stream_options": {"include_usage": True}} if fields.get("stream") else {}
    return server.chat_body(text, max_tokens=max_tokens, max_completion_tokens=max_tokens) | GO_FIELDS | usage | fields


def documents(response):
    """The body, or each chunk of a stream."""
    assert response.status_code == 200, response.text
    if not response.headers["content-type"].startswith("text/event-stream"):
        return [response.json()]
    *events, last = (line.removeprefix(b"data: ") for line in response.content.split(b"\n\n") if line)
    assert last == b"[DONE]"
    return [json.loads(event) for event in events]


def ask_all(server, *args, **fields):
    parts = documents(server.post(CHAT, request_body(server, *args, **fields)))
    assert parts[-1].get("usage"), parts[-1]
    answers = [
        Answer(prompt=parts[0].get("prompt_token_ids"), usage=parts[-1]["usage"]) for _ in range(fields.get("n", 1))
    ]
    for choice in (choice for part in parts for choice in part["choices"]):
        answer = answers[choice["index"]]
        answer.positions += (choice.get("logprobs") or {}).get("content", [])
        answer.token_ids += choice.get("token_ids") or []
        answer.messages.append(choice["message"] if "message" in choice else choice["delta"])
        answer.finish_reason = choice.get("finish_reason") or answer.finish_reason
    return answers


def ask(server, *args, **fields):
    (answer,) = ask_all(server, *args, **fields)
    return answer


def refusal(server, **fields):
    """The `error.param` of a request that must be refused."""
    response = server.post(CHAT, request_body(server, **fields))
    assert response.status_code == 400, response.text[:500]
    return response.json()["error"]["param"]


def _distance(executor, validator, width):
    values = sorted(executor.values())
    lowest, second = values[0], values[1] if len(values) > 1 else values[0] - 100
    total = 0.0
    for token, a in validator.items():
        b = executor.get(token, 2 * lowest - second)
        total += abs(a - b) / (2 * (1e-6 + abs(a) + abs(b))) if math.isfinite(a + b) else 0.5
    return total / width


def similarities(stored, replay):
    """By the older validator and by the newer one."""
    count = len(stored.tokens)
    assert count and replay.tokens[:count] == stored.tokens
    pairs = list(zip(stored.tops, replay.tops[:count], strict=True))
    older = sum(_distance(theirs, ours, len(stored.tops[0])) for theirs, ours in pairs)
    newer = sum(_distance(dict(list(theirs.items())[: len(ours)]), ours, len(ours)) for theirs, ours in pairs)
    return 1 - older / max(100, count), 1 - max(newer / count - 0.10 / math.sqrt(count), newer / max(100, count))
