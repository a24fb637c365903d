"""An epoch as MLNode and the API node drive it, from launch to SIGINT."""

import os
import signal
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import psutil
import pytest
from client import BLOCK_HASH, PUBLIC_KEY, distances, wait_until
from configurations import Configuration

HEARTBEAT = ("vllm:iteration_tokens_total_count", "vllm:num_requests_running", "vllm:num_requests_waiting")
SAMPLE = 12


def mine(server, receiver):
    """The first artifacts of a round, with MLNode's polls going on meanwhile."""
    assert server.pow("/status")["status"] == "IDLE"
    assert min(server.metric(name) for name in HEARTBEAT) >= 0
    heartbeat, retries = server.metric(HEARTBEAT[0]), server.metric("gonka_poc_callbacks_total", outcome="retried")
    server.pow("/init/generate", server.work(url=receiver.url, group_id=1, n_groups=3, batch_size=4))

    def poll():
        assert server.get("/health").status_code == 200
        assert server.pow("/status")["status"] == "GENERATING"
        assert server.metric("gonka_poc_callbacks_total", outcome="retried") == retries, "see --callback-host"
        return len(receiver.artifacts()) >= SAMPLE

    wait_until(poll, "enough artifacts have come")
    assert server.metric(HEARTBEAT[0]) > heartbeat, "MLNode would take the server for hung"
    return receiver.artifacts()[:SAMPLE]


def votes(server, receiver, provers):
    """Queue one validation for each prover, all at once, and return the verdicts that the API node gets."""
    bodies = [server.validation(artifacts, public_key=key, url=receiver.url) for key, artifacts in provers]
    jobs = [server.pow("/generate", body)["request_id"] for body in bodies]
    reports = [server.job_result(job) for job in jobs]
    assert [report["status"] for report in reports] == ["completed"] * len(jobs)
    wait_until(lambda: set(jobs) <= {body["request_id"] for body in receiver.accepted("/validated")}, "all have come")
    verdicts = {body["request_id"]: body for body in receiver.accepted("/validated")}
    assert [(verdicts[job]["public_key"], verdicts[job]["n_total"]) for job in jobs] == [
        (k, SAMPLE) for k, _ in provers
    ]
    return [verdicts[job]["fraud_detected"] for job in jobs]


@pytest.mark.live
@pytest.mark.on("default", "stress", "compiled")
def test_an_epoch(server, receiver):
    assert server.pow("/versions")["poc_validation_inference"] is True
    mined = mine(server, receiver)
    server.pow("/stop", {})
    assert receiver.nonces() == list(range(3, 3 + 6 * len(receiver.nonces()), 6))
    assert server.chat()["choices"]
    frauds = server.metric("gonka_poc_verdicts_total", verdict="fraud")
    assert votes(server, receiver, [(PUBLIC_KEY, mined), ("a host that copies", mined)]) == [False, True]
    assert server.metric("gonka_poc_verdicts_total", verdict="fraud") == frauds + 1


def test_at_the_networks_threshold_another_implementation_passes_and_other_weights_do_not(server, receiver, reference):
    provers = [
        (name, reference(name).artifacts(BLOCK_HASH, name, range(SAMPLE), server.seq_len))
        for name in ("tiny", "perturbed")
    ]
    assert votes(replace(server, dist_threshold=0.2), receiver, provers) == [False, True]


def test_versions(server):
    assert server.pow("/versions") == {
        "vllm_version": version("vllm"),
        "gonka_poc_version": version("gonka-poc"),
        "poc_validation_inference": True,
        "vllm_on_trial": False,
        "poc_decode": "off",
        "poc_decode_codebook": None,
    }


@pytest.mark.on("compiled")
def test_the_api_key_guards_the_poc_routes_but_for_versions(server):
    stranger = replace(server, api_key=None)
    assert stranger.post("/api/v1/pow/init/generate", server.work()).status_code == 401
    assert stranger.get("/api/v1/pow/status").status_code == 401
    assert stranger.get("/api/v1/pow/versions").status_code == 200


def wait_until_gone(server, family):
    server.process.wait(120)
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), "all have ended")


@pytest.mark.last
@pytest.mark.on("default", "stress")
def test_sigint_in_a_round_ends_every_process(server, receiver, reference):
    mined = mine(server, receiver)
    nonces = [artifact["nonce"] for artifact in mined]
    server.assert_agree(mined, reference().artifacts(BLOCK_HASH, PUBLIC_KEY, nonces, server.seq_len))
    assert PUBLIC_KEY not in server.log() and mined[0]["vector_b64"] not in server.log()
    family = psutil.Process(server.process.pid).children(recursive=True)
    os.killpg(server.process.pid, signal.SIGINT)
    wait_until_gone(server, family)
    assert server.process.returncode == 0


def test_in_bfloat16_and_then_with_the_engine_killed(launch, receiver, reference):
    """A dead engine ends the round, what was mined is still delivered, and the server exits for MLNode to notice."""
    with launch(Configuration("bfloat16", dtype="bfloat16", env={"POC_CALLBACK_INTERVAL_SEC": "3600"})) as server:
        server.pow("/init/generate", server.work(url=receiver.url, batch_size=4))
        server.wait_for_nonces(24)
        family = psutil.Process(server.process.pid).children(recursive=True)
        for process in family:
            process.kill()
        wait_until_gone(server, family)
        assert "The round failed" in server.log()
    assert receiver.nonces()[:24] == list(range(1, 49, 2))
    exact = reference().artifacts(BLOCK_HASH, PUBLIC_KEY, receiver.nonces()[:24], server.seq_len)
    assert np.median(distances(exact, receiver.artifacts())) < 0.2
