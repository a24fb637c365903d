"""For a request that uses none of it, the overlay changes nothing: against stock vLLM with the same flags."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from against_stock import assert_close_to_stock
from configurations import DEFAULT, GUIDANCE
from stock import ask_uncached, gaps, without_overlay
from validator import PROCESSED, RAW, ask, enforcing

from gonka_poc.cli import main

REQUESTS = {
    "greedy": {"temperature": 0},
    "seeded": {"temperature": 0.8, "top_k": 30, "top_p": 0.9, "repetition_penalty": 1.2},
    "grammar": {"structured_outputs": {"regex": "[a-z]{3}-[0-9]{3}"}},
    "streamed": {"temperature": 1.2, "min_p": 0.1, "stream": True},
    "no logprobs": {"temperature": 0.8, "logprobs": False, "top_logprobs": 0},
}
HOST_READS = {"item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__int__", "__index__", "__float__", "__array__"}


@pytest.fixture(scope="module")
def stock(shared_server):
    with shared_server.start(without_overlay(DEFAULT, f"--logprobs-mode={PROCESSED}")) as server:
        assert server.get("/api/v1/pow/versions").status_code == 404
        yield server


def assert_identical(server, stock):
    for name, fields in REQUESTS.items():
        ours, theirs = (ask_uncached(peer, max_tokens=8, **fields) for peer in (server, stock))
        assert ours.token_ids and bool(ours.tokens) == fields.get("logprobs", True)
        for part in ("token_ids", "tokens", "logprobs", "finish_reason", "usage"):
            assert getattr(ours, part) == getattr(theirs, part), (name, part)
        assert [list(top.items()) for top in ours.tops] == [list(top.items()) for top in theirs.tops], name
        assert ours.text() == theirs.text(), name


def test_tokens_and_logprobs_equal_stock_bit_for_bit(server, stock):
    ask(server, enforced_tokens=enforcing([40] * 3), logprobs_mode=RAW)  # its slot must not remember this
    assert_identical(server, stock)


def test_replays_and_nonces_move_a_neighbour_no_more_than_other_neighbours_do_in_stock(server, stock, record_property):
    fields = {"max_tokens": 12, "temperature": 0, "ignore_eos": True}

    def among(peer, neighbours, meanwhile=lambda: None):
        with ThreadPoolExecutor(len(neighbours) + 1) as pool:
            others = [pool.submit(ask, peer, "x" * 9 * n, **fields | other) for n, other in enumerate(neighbours)]
            answer = pool.submit(ask_uncached, peer, **fields)
            meanwhile()
            assert all(other.result().tokens for other in others)
            return answer.result()

    alone = ask_uncached(stock, **fields)
    by_shape = max(max(gaps(among(stock, [{}] * count), alone)) for count in (1, 4))
    replays = [{"enforced_tokens": enforcing([40] * 12), "logprobs_mode": mode} for mode in (RAW, PROCESSED) * 2]
    by_overlay = max(gaps(among(server, replays, lambda: server.artifacts(range(4))), alone))
    record_property("by shape, by overlay", (by_shape, by_overlay))
    # Both are single draws of rounding noise, so one can only be held to the size of the other.
    assert by_overlay <= 3 * by_shape < 0.001


def test_the_gate_for_gpus_passes_the_same_computation_and_fails_another(server, stock, monkeypatch):
    assert assert_close_to_stock(server, stock, "Hello", length=4) == 0
    honest = server.chat_body
    monkeypatch.setattr(server, "chat_body", lambda *args, **fields: honest(*args, **fields) | {"logit_bias": {"9": 9}})
    with pytest.raises(AssertionError):
        assert_close_to_stock(server, stock, "Hello", length=4)


def test_probe_and_selftest_catch_a_server_that_left_the_plugin_out(server, stock, capsys):
    assert main(["probe", "--url", stock.url, "--timeout", "300"]) == 1
    assert "VLLM_PLUGINS" in capsys.readouterr().out
    assert main(["selftest", "--url", stock.url, "--json"]) == 1
    rows = json.loads(capsys.readouterr().out)["checks"]
    others = {row["check"]: row["result"] for row in rows if row["result"] != "FAIL"}
    assert others == {"decode scheme": "skipped", "agrees with network": "skipped"} and len(rows) == 12, rows


def operations(server):
    return [json.loads(line) for line in (server.folder / "operations.jsonl").read_text().split("\n")[:-1]]


def sampling_steps(server, since):
    return [names for method, names in operations(server)[since:] if method == "sample"]


def traced_graph(server):
    lines = (line.partition("[__graph_code]")[2].strip() for line in server.log().splitlines())
    return [line for line in lines if re.match(r"\w+(: .*)? = |return |def forward", line)]


@pytest.mark.on("guidance")
def test_the_graph_and_the_samplers_operations_are_stocks(server, launch):
    """Raw logprobs this time; on vLLM 0.35 with speculative decoding."""
    with launch(without_overlay(GUIDANCE)) as stock:
        assert_identical(server, stock)  # vLLM's pools of buffers grow on first use, which is an operation too
        ask(server, enforced_tokens=enforcing([40] * 3), logprobs_mode=PROCESSED)
        for peer in (server, stock):
            peer.wait_until_empty()
        marks = [len(operations(peer)) for peer in (server, stock)]
        assert_identical(server, stock)
        assert len(traced_graph(stock)) > 100 and traced_graph(server) == traced_graph(stock)

    def kernels(peer, since):
        return {(method, *names) for method, names in operations(peer)[since:]}

    assert any("kernel _gumbel_sample_kernel" in step for step in kernels(stock, marks[1]))
    assert kernels(server, marks[0]) == kernels(stock, marks[1])

    since = len(operations(server))
    replay = {"enforced_tokens": enforcing([40, 41] * 6), "logprobs_mode": PROCESSED, "temperature": 0.5}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda fields: ask(server, ignore_eos=True, **fields), [replay, {}]))
    steps = sampling_steps(server, since)
    assert any("where" in step and any(name.startswith("kernel _trace_replay") for name in step) for step in steps)

    def most_host_reads(steps):
        return max(sum(name in HOST_READS for name in step) for step in steps)

    assert most_host_reads(steps) <= most_host_reads(sampling_steps(stock, marks[1]))
