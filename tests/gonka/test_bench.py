"""`gonka-poc bench`: its arithmetic on a simulated clock, and the command against a real server."""

import json
import random
import signal
import subprocess
import sys
import time

import pytest
from client import wait_until
from launching import free_port
from streams import generations

from gonka_poc.cli import bench, main, rounds
from gonka_poc.cli.outcome import CheckFailed


class SimulatedRound:
    """After a slow start, a step ends every `period` seconds, and its nonces come in over 50 ms."""

    def __init__(self, monkeypatch, start, period, per_step):
        self.now, self.start, self.period, self.per_step = 0, start, period, per_step
        for module in (bench, rounds):
            monkeypatch.setattr(module, "time", self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def mined(self):
        self.now += 0.003
        steps, since = divmod(max(0, self.now - self.start), self.period)
        return int(self.per_step * (steps + min(1, since / min(0.05, self.period))))


@pytest.mark.parametrize("period", [0.01, 0.3, 0.9, 7, 45])
def test_the_rate_is_that_of_the_steady_round_however_nonces_come_in(monkeypatch, period):
    rng = random.Random(period)
    for _ in range(30):
        round_ = SimulatedRound(monkeypatch, rng.uniform(0, 30), period, per_step=rng.choice([8, 32, 200]))
        rate = bench.measure(round_.mined, 32, seconds=20, timeout=100)
        assert rate.per_minute == pytest.approx(60 * round_.per_step / period, rel=0.01) and rate.seconds >= 20


@pytest.mark.parametrize("period", [0.5, 7, 35])
def test_decode_is_timed_by_whole_waves_however_their_ends_spread(monkeypatch, period):
    rng = random.Random(period)
    for _ in range(20):
        round_ = SimulatedRound(monkeypatch, 0, period, per_step=0)
        wave, spread = rng.choice([8, 256]), rng.choice([0, 0.01, 0.5, 1])
        leads = [period * spread * rng.choice([0, 0, rng.random()]) for _ in range(wave)]

        def mined(round_=round_, leads=leads):
            return sum(int((round_.now + lead) / period) for lead in leads)

        rate = bench.measure_waves(mined, lambda wave=wave: wave, 0, seconds=20, timeout=100)
        assert rate.per_minute == pytest.approx(60 * wave / period, rel=0.01) and rate.seconds >= 20


def test_a_round_that_stands_still_is_given_up(monkeypatch):
    with pytest.raises(CheckFailed, match="waited 5 s for the round's nonces; see --timeout"):
        bench.measure(SimulatedRound(monkeypatch, 1, 60, 8).mined, 8, seconds=1, timeout=5)


@pytest.mark.parametrize(
    ("per_minute", "best"), [({8: 50, 16: 97, 32: 100}, 32), ({64: 100, 16: 99, 8: 90}, 16), ({32: 100, 0: 99}, 0)]
)
def test_the_smallest_of_the_fastest_batch_sizes_is_recommended(per_minute, best):
    assert bench.recommended([bench.Rate(size, nonces, 60) for size, nonces in per_minute.items()]).batch_size == best


def arguments(server, *flags):
    return ["bench", "--url", server.url, "--seq-len", "16", "--seconds", "1", *flags]


def mined_by(server):
    return server.metric("gonka_poc_nonces_total", work="mining")


def test_a_sweep_counts_what_the_server_mined_and_leaves_it_serving(server, capsys):
    server.wait_until_empty()
    server.pow("/init/generate", server.work(16, batch_size=1))
    server.wait_for_nonces(1)
    assert main(arguments(server)) == 2 and "is mining" in capsys.readouterr().err
    assert server.pow("/status")["status"] == "GENERATING"
    server.pow("/stop", {})
    server.wait_until_empty()

    before, started = mined_by(server), time.monotonic()
    assert main(arguments(server, "--batch-sizes", "5, 3,5", "--json")) == 0
    report = json.loads(capsys.readouterr().out)
    five, three = report["results"]
    assert (report["scheme"], five["batch_size"], three["batch_size"]) == ("prefill", 5, 3)
    assert five["nonces"] % 5 == three["nonces"] % 3 == 0
    assert 8 <= five["nonces"] + three["nonces"] < mined_by(server) - before
    assert 2 <= five["seconds"] + three["seconds"] < time.monotonic() - started
    assert report["recommended_batch_size"] in (3, 5) and report["nonces_per_minute"] > 0
    assert server.pow("/status")["status"] == "IDLE" and server.chat()["choices"]


@pytest.mark.on("decode")
def test_a_sweep_of_the_decode_scheme(server, capsys):
    server.wait_until_empty()
    before = mined_by(server)
    assert main(arguments(server, "--scheme", "decode", "--max-tokens", "2", "--batch-sizes", "0,2", "--json")) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["scheme"], [result["batch_size"] for result in report["results"]]) == ("decode", [0, 2])
    assert 2 <= sum(result["nonces"] for result in report["results"]) < mined_by(server) - before
    server.wait_until_empty()


def test_a_refusal_is_shown_whole_and_running_inference_is_spared(server, capsys):
    server.wait_until_empty()
    decode = server.work(nonces=[0], wait=True)
    decode["params"] |= {"decode": True, "max_tokens": 4}
    assert main(arguments(server, "--scheme", "decode")) == 2
    assert server.post("/api/v1/pow/generate", decode).json()["detail"] in capsys.readouterr().err
    assert main(arguments(server, "--seq-len", "100000")) == 2 and "--max-model-len" in capsys.readouterr().err
    with generations(server, 1) as (stream,):
        wait_until(lambda: server.requests_in_engine() == 1, "the metrics show the request")
        assert main(arguments(server)) == 2 and "1 open requests" in capsys.readouterr().err
        assert stream.is_alive()
    server.wait_until_empty()


def test_a_bench_that_is_terminated_stops_its_round(server):
    server.wait_until_empty()
    with subprocess.Popen([sys.executable, "-m", "gonka_poc", *arguments(server, "--seconds", "200")]) as process:
        wait_until(lambda: server.pow("/status")["stats"] or process.poll() is not None, "the round runs")
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, server.pow("/status")["status"]) == (130, "IDLE")


@pytest.mark.parametrize(
    "flags", ["--batch-sizes=", "--batch-sizes=8,-1", "--batch-sizes=1.5", "--seconds=0", "--scheme=x"]
)
def test_impossible_options_are_a_wrong_call(flags):
    with pytest.raises(SystemExit) as exit_:
        main(["bench", flags])
    assert exit_.value.code == 2


def test_it_cannot_run_without_a_server_or_with_steps_for_prefill(capsys):
    command = ["bench", "--url", f"http://127.0.0.1:{free_port()}"]
    assert main(command) == 2 and "Check --url" in capsys.readouterr().err
    assert main([*command, "--max-tokens", "8"]) == 2 and "--scheme decode" in capsys.readouterr().err
