"""Mining rounds and their callbacks, over a scripted engine."""

import itertools
from dataclasses import replace

import pytest
from client import BLOCK_HASH, PUBLIC_KEY, wait_until
from receiver import PATH, Receiver
from scripted import HURRIED, ScriptedEngine, artifact

from gonka_poc.server.callbacks import Timing
from gonka_poc.server.gate import stays_open

IDLE = {"status": "IDLE", "config": None, "stats": None}
OFTEN = {"POC_CALLBACK_INTERVAL_SEC": 0.02, "POC_CALLBACK_MAX_RETRIES": 10**6}


def mine(api, **fields):
    started = api.pow("/init/generate", api.work(**{"node_id": 0, "node_count": 1, "batch_size": 4} | fields))
    assert started == {"status": "OK", "pow_status": {"status": "GENERATING"}}


def stop(api):
    assert api.pow("/stop", {}) == {"status": "OK", "pow_status": {"status": "STOPPED"}}


def test_a_round_from_start_to_stop(scripted, receiver):
    api, engine = scripted(**OFTEN)
    engine.not_finite = {10}
    mine(api, url=receiver.url, node_id=1, node_count=3, group_id=1, n_groups=2)
    wait_until(lambda: len(receiver.calls) > 2, "three callbacks have come")

    status = api.pow("/status")
    echo = {"block_hash": BLOCK_HASH, "block_height": 100, "public_key": PUBLIC_KEY, "node_id": 1}
    assert status["config"] == echo | {"node_count": 3, "group_id": 1, "n_groups": 2, "seq_len": 48, "k_dim": 12}
    assert status["status"] == "GENERATING" and status["stats"]["nonces_per_second"] > 0
    again = api.post("/api/v1/pow/init/generate", api.work())
    assert (again.status_code, again.json()) == (409, {"detail": "Already generating"})
    closed = api.post("/v1/chat/completions")
    assert (closed.status_code, closed.headers["Retry-After"], engine.suspended) == (503, "1", True)
    assert closed.json() == {"error": "poc_generation_active", "reason": "init-generate", "retry_after_ms": 1000}

    stop(api)
    stop(api)
    assert (api.pow("/status"), engine.in_engine, engine.suspended) == (IDLE, [], False)
    assert api.post("/v1/chat/completions").status_code == 200
    assert receiver.artifacts()[:4] == [artifact(nonce) for nonce in (4, 16, 22, 28)]
    assert len(receiver.artifacts()) == api.metric("gonka_poc_nonces_total", work="mining", outcome="artifact")
    for call in receiver.calls:
        assert (call.path, call.content_type) == (f"{PATH}/generated", "application/json")
        assert call.body.pop("artifacts")
        assert call.body == echo | {"encoding": {"dtype": "f16", "k_dim": 12, "endian": "le"}}


def test_the_next_batch_is_queued_before_one_ends(scripted):
    api, engine = scripted(POC_BATCH_SIZE_DEFAULT=3)
    engine.holds = lambda nonce: nonce >= 3
    mine(api, batch_size=0)
    wait_until(lambda: engine.in_engine == [3, 4, 5, 6, 7, 8], "two batches are in the engine")
    assert api.pow("/status")["stats"]["total_processed"] == 3


def test_small_batches_still_fill_this_step_and_the_next(scripted, monkeypatch):
    monkeypatch.setattr(ScriptedEngine, "facts", replace(ScriptedEngine.facts, tokens_per_step=6 * 48))
    api, engine = scripted()
    engine.holds = lambda nonce: True
    mine(api, batch_size=2)
    wait_until(lambda: engine.in_engine == list(range(12)), "two steps of six nonces are in the engine")


def test_a_late_batch_is_tried_again_and_leaves_no_gap(scripted, receiver):
    api, engine = scripted(POC_RPC_TIMEOUT_MS=50, **OFTEN)
    engine.holds = lambda nonce: nonce == 5 and engine.submitted.count(5) < 3
    mine(api, url=receiver.url)
    wait_until(lambda: len(receiver.nonces()) >= 16, "four batches have come")
    assert receiver.nonces()[:16] == list(range(16))
    assert api.metric("gonka_poc_batch_timeouts_total", work="mining") >= 2


def test_an_engine_error_ends_the_round_and_opens_the_gate(scripted, receiver):
    api, engine = scripted(POC_CALLBACK_INTERVAL_SEC=3600)
    engine.fatal, engine.holds = {9}, lambda nonce: nonce > 9
    mine(api, url=receiver.url)
    wait_until(lambda: api.pow("/status") == IDLE and receiver.nonces(), "the round has ended")
    assert (receiver.nonces(), engine.in_engine, engine.suspended) == (list(range(8)), [], False)
    assert api.post("/v1/chat/completions").status_code == 200
    assert (api.metric("gonka_poc_rounds_total", outcome="failed"), api.metric("gonka_poc_round_active")) == (1, 0)
    engine.fatal, engine.holds = set(), lambda nonce: False
    mine(api)
    api.wait_for_nonces(12)


@pytest.mark.parametrize("trouble", ["down", "slow", "too slow", "503"])
def test_a_troubled_receiver_loses_nothing_and_holds_nothing_up(scripted, trouble):
    api, engine = scripted(timing=replace(HURRIED, attempt_sec=0.3) if trouble == "too slow" else HURRIED, **OFTEN)
    with Receiver() as receiver:
        if trouble != "down":
            receiver.listen()
        if "slow" in trouble:
            receiver.answering.clear()
        receiver.status = 503 if trouble == "503" else 200
        mine(api, url=receiver.url)
        if trouble == "slow":
            wait_until(lambda: receiver.calls, "a callback is being held")
        else:
            wait_until(lambda: api.metric("gonka_poc_callbacks_total", outcome="retried") >= 2, "it has been retried")
        api.wait_for_nonces(len(engine.submitted) + 100)
        assert receiver.nonces() == []
        assert all(call.body == receiver.calls[0].body for call in receiver.calls)
        assert trouble != "slow" or len(receiver.calls) == 1

        mined = api.pow("/status")["stats"]["total_processed"]
        receiver.status = 200
        receiver.answering.set()
        if trouble == "down":
            receiver.listen()
        wait_until(lambda: set(range(mined)) <= set(receiver.nonces()), "every artifact has come")
        assert api.metric("gonka_poc_lost_artifacts_total") == 0
        stop(api)


def test_beyond_the_buffers_bound_the_oldest_go_and_stop_sends_the_rest(scripted, receiver):
    api, engine = scripted(POC_CALLBACK_INTERVAL_SEC=3600, POC_CALLBACK_MAX_ARTIFACTS=10)
    engine.holds = lambda nonce: nonce >= 24
    mine(api, url=receiver.url)
    api.wait_for_nonces(24)
    assert (receiver.calls, api.metric("gonka_poc_buffered_artifacts")) == ([], 10)
    stop(api)
    assert (receiver.nonces(), api.metric("gonka_poc_lost_artifacts_total")) == (list(range(14, 24)), 14)


def test_a_payload_is_dropped_after_its_last_attempt(scripted, receiver):
    api, engine = scripted(POC_CALLBACK_INTERVAL_SEC=0.02, POC_CALLBACK_MAX_RETRIES=3)
    engine.holds, receiver.status = lambda nonce: nonce >= 4, 400
    mine(api, url=receiver.url)
    wait_until(lambda: api.metric("gonka_poc_lost_artifacts_total") == 4, "the payload is dropped")
    stop(api)
    assert len(receiver.calls) == 3
    assert all(later.arrived - earlier.arrived >= 0.015 for earlier, later in itertools.pairwise(receiver.calls))


def test_stop_does_not_wait_for_a_receiver_that_hangs(scripted, receiver):
    api, _ = scripted(timing=Timing(attempt_sec=3600, last_attempt_sec=0.1), **OFTEN)
    receiver.answering.clear()
    mine(api, url=receiver.url)
    wait_until(lambda: receiver.calls, "a callback is being held")
    stop(api)
    assert api.metric("gonka_poc_lost_artifacts_total") == api.metric("gonka_poc_nonces_total") > 0


def test_the_pauses_between_attempts():
    assert [Timing().pause_after(failures) for failures in (1, 2, 3, 4, 5, 6, 7, 5000)] == [1, 2, 4, 8, 16, 30, 30, 30]
    assert Timing().attempt_sec == 10


@pytest.mark.parametrize(
    ("root", "path", "is_open"),
    [
        ("", "/metrics/", True),
        ("/proxy", "/proxy/health", True),
        ("/proxy", "/api/v1/pow/stop", True),
        ("/proxy", "/proxy/v1/completions", False),
        ("", "/v1/models/../completions", False),
        ("", "/api/v1/power", False),
        ("", "/v1/a-route-of-a-later-release", False),
    ],
)
def test_what_stays_open(root, path, is_open):
    assert stays_open({"root_path": root, "path": path}) == is_open
