"""Talks to a server as MLNode and the API node do."""

import base64
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import requests
from configurations import Configuration
from prometheus_client.parser import text_string_to_metric_families

PATIENCE_SEC = 300
BLOCK_HASH = "C370A794423CDE8E16FD9A40BFC52B9EE3F5855FFEEE089FFF2B9FE0EE9B6FF7"
PUBLIC_KEY = "02413eaebb95e992ea5965dcbe144f4fb1a378be0b2b4986fe4e95022b2ba9daca"
EXACT = 0.002  # the L2 distance that float16 artifacts of float32 computations stay within

NETWORK_THRESHOLDS = {"MiniMax-M2": 0.75, "DeepSeek-V4": 0.41, "GLM-5.3": 0.44, "Kimi-K2": 0.4}


def network_threshold(model):
    """Any other model gets the network's strictest threshold, that of Qwen3."""
    return next((threshold for name, threshold in NETWORK_THRESHOLDS.items() if name in model), 0.2)


def wait_until(condition, what, limit_sec=PATIENCE_SEC):
    deadline = time.monotonic() + limit_sec
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return value


def values(artifact):
    return np.frombuffer(base64.b64decode(artifact["vector_b64"]), "<f2").astype(np.float32)


def distances(these, those):
    """From each of these artifacts to the one of those that has its nonce."""
    by_nonce = {artifact["nonce"]: values(artifact) for artifact in those}
    return [float(np.linalg.norm(values(artifact) - by_nonce[artifact["nonce"]])) for artifact in these]


@dataclass
class Server:
    url: str
    model: str
    api_key: str | None = None
    seq_len: int = 48
    dist_threshold: float = EXACT
    # These are None for a server that was given by its URL.
    configuration: Configuration | None = None
    folder: Path | None = None
    process: object = None

    def request(self, method, path, body=None, timeout=PATIENCE_SEC, **options):
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        return requests.request(method, self.url + path, json=body, headers=headers, timeout=timeout, **options)

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def pow(self, path, body=None):
        """The JSON of a PoC call that must succeed: a GET without a body, else a POST."""
        response = self.request("GET" if body is None else "POST", f"/api/v1/pow{path}", body)
        assert response.status_code == 200, response.text
        return response.json()

    def work(self, seq_len=None, k_dim=12, steps=None, **fields):
        """A body for /init/generate or, with `nonces`, for /generate. With `steps` it is for the decode scheme."""
        params = {"model": self.model, "seq_len": seq_len or self.seq_len, "k_dim": k_dim}
        if steps is not None:
            params |= {"decode": True, "max_tokens": steps}
        common = {"block_hash": BLOCK_HASH, "block_height": 100, "public_key": PUBLIC_KEY}
        return {**common, "node_id": 1, "node_count": 2, "params": params, **fields}

    def artifacts(self, nonces, **fields):
        return self.pow("/generate", self.work(nonces=list(nonces), wait=True, **fields))["artifacts"]

    def validation(self, artifacts, **fields):
        """A body for /generate, with the network's test."""
        test = {"dist_threshold": self.dist_threshold, "p_mismatch": 0.1, "fraud_threshold": 0.01}
        nonces = [artifact["nonce"] for artifact in artifacts]
        return self.work(nonces=nonces, validation={"artifacts": artifacts}, stat_test=test, **fields)

    def assert_agree(self, these, those):
        """On the rig every nonce must agree; elsewhere nine in ten, as on the network."""
        gaps = distances(these, those)
        allowed = 0 if self.configuration else len(gaps) // 10 + 1
        assert len(these) == len(those) > allowed
        assert sum(not gap <= self.dist_threshold for gap in gaps) <= allowed, gaps

    def job_result(self, request_id):
        def ended():
            report = self.pow(f"/generate/{request_id}")
            return report if report["status"] in ("completed", "failed") else None

        return wait_until(ended, "the job has ended")

    def wait_for_nonces(self, count):
        def mined():
            stats = self.pow("/status")["stats"]
            assert stats, "the round has ended"
            return stats["total_processed"]

        wait_until(lambda: mined() >= count, f"{count} nonces are mined")

    def chat_body(self, text="Hello", **fields):
        return {"model": self.model, "messages": [{"role": "user", "content": text}], "max_tokens": 8, **fields}

    def chat(self, text="Hello", **fields):
        response = self.post("/v1/chat/completions", self.chat_body(text, **fields))
        assert response.status_code == 200, response.text
        return response.json()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        assert samples, f"/metrics has no {name}"
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def requests_in_engine(self):
        return self.metric("vllm:num_requests_running") + self.metric("vllm:num_requests_waiting")

    def wait_until_empty(self):
        wait_until(lambda: self.requests_in_engine() == self.metric("vllm:kv_cache_usage_perc") == 0, "all is freed")

    def steps(self):
        """For each step so far, each request's new tokens and its length. The rig's attention records them."""
        trace = self.folder / "steps.jsonl"
        return [json.loads(line) for line in trace.read_text().split("\n")[:-1]] if trace.exists() else []

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")
