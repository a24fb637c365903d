"""`gonka-poc selftest` and `probe` against a real server. test_transparency has them against stock vLLM."""

import json
import subprocess
import sys

import pytest
from client import BLOCK_HASH, PUBLIC_KEY, wait_until
from launching import free_port
from streams import generations
from test_failing_closed import PLAIN, assert_refused

from gonka_poc.cli import main
from gonka_poc.cli.artifact_files import read_artifact_file
from gonka_poc.cli.client import Client
from gonka_poc.cli.decode_checks import DecodeChecks
from gonka_poc.cli.outcome import CheckFailed
from gonka_poc.cli.poc_checks import PocChecks
from gonka_poc.protocol.fraud import StatTest


def selftest(server, *flags):
    key = ["--api-key", server.api_key] if server.api_key else []
    return main(["selftest", "--url", server.url, "--seq-len", str(server.seq_len), *key, *flags])


def probe(server):
    return main(["probe", "--url", server.url, "--timeout", "300"])


def write_reference(path, reference, weights, **fields):
    challenge = {"block_hash": BLOCK_HASH, "public_key": PUBLIC_KEY, "seq_len": 32, "k_dim": 12, "dist_threshold": 0.01}
    artifacts = reference(weights).artifacts(BLOCK_HASH, PUBLIC_KEY, range(6), 32)
    path.write_text(json.dumps(challenge | {"artifacts": artifacts} | fields))
    return str(path)


@pytest.mark.on("default", "compiled")
def test_a_good_server_passes_every_check(server, reference, tmp_path, capsys):
    file = write_reference(tmp_path / "honest.json", reference, server.configuration.model, model=server.model)
    server.wait_until_empty()
    status = selftest(server, "--nonces", "4", "--reference", file, "--callback-host", "127.0.0.1")
    _, *rows = capsys.readouterr().out.splitlines()
    assert (" pass " if "GONKA_POC_DECODE" in server.configuration.env else " skipped ") in rows.pop(5)
    assert status == 0 and len(rows) == 11 and all(" pass " in row for row in rows), rows
    assert "0 of 6 mismatch at 0.01" in rows[-1]
    assert server.pow("/status")["status"] == "IDLE"


def test_a_reference_of_other_weights_fails_and_running_inference_is_spared(server, reference, tmp_path, capsys):
    file = write_reference(tmp_path / "other.json", reference, "perturbed")
    with generations(server, 1) as (stream,):
        wait_until(lambda: server.requests_in_engine() == 1, "the metrics show the request")
        assert selftest(server) == 2
        assert "--no-round" in capsys.readouterr().err
        assert selftest(server, "--nonces", "4", "--no-round", "--reference", file, "--json") == 1
        assert stream.is_alive()
    results = {row["check"]: row["result"] for row in json.loads(capsys.readouterr().out)["checks"]}
    assert (results.pop("agrees with network"), results.pop("mines")) == ("FAIL", "skipped")
    assert results.pop("decode scheme") == "skipped" and set(results.values()) == {"pass"}
    server.wait_until_empty()


def write_decode_reference(path, decode_reference, weights):
    """As Gonka publishes them."""
    artifacts = decode_reference(weights).artifacts(BLOCK_HASH, PUBLIC_KEY, range(4), 20, 5)
    packed = [{"nonce": a["nonce"], "k_points": "".join(f"{k:x}" for k in a["k_points_steps"])} for a in artifacts]
    challenge = {"block_hash": BLOCK_HASH, "public_key": PUBLIC_KEY, "seq_len": 20, "k_dim": 12, "max_tokens": 5}
    described = {"scheme": "decode", "dist_threshold": 0.005, "encoding": {"k_points": "one hex digit per step"}}
    path.write_text(json.dumps(challenge | described | {"artifacts": packed}))
    return path


@pytest.mark.on("decode")
def test_a_decode_reference_is_judged_by_validation(server, decode_reference, tmp_path, capsys):
    honest = write_decode_reference(tmp_path / "honest.json", decode_reference, "tiny")
    server.wait_until_empty()
    assert selftest(server, "--seq-len", "16", "--nonces", "4", "--no-round", "--json", "--reference", str(honest)) == 0
    details = {row["check"]: row["detail"] for row in json.loads(capsys.readouterr().out)["checks"]}
    assert details["accepts honest work"].endswith("at 0.4")
    assert details["decode scheme"] == "its own points: 0 of 4 mismatch at 0.005; those of another key: 4 of 4 mismatch"
    assert details["agrees with network"] == "honest.json: 0 of 4 mismatch at 0.005, p = 1, with the rebuilt codebook"

    other = read_artifact_file(write_decode_reference(tmp_path / "other.json", decode_reference, "perturbed"))
    with pytest.raises(CheckFailed, match="4 of 4 mismatch"):
        DecodeChecks(Client(server.url, 300), server.model, StatTest(0.005, 0.1, 0.01)).agrees_with(other, sample=9)


def test_a_decode_reference_needs_the_scheme_on(server, decode_reference, tmp_path):
    reference = read_artifact_file(write_decode_reference(tmp_path / "honest.json", decode_reference, "tiny"))
    with pytest.raises(CheckFailed, match="GONKA_POC_DECODE=1"):
        DecodeChecks(Client(server.url, 300), server.model, StatTest(0.005, 0.1, 0.01)).agrees_with(reference, sample=9)


def test_one_mismatching_nonce_is_no_agreement(server, reference, tmp_path):
    write_reference(tmp_path / "other.json", reference, "perturbed")
    checks = PocChecks(Client(server.url, 300), server.model, 32, 4, StatTest(0.01, 0.1, 0.01))
    with pytest.raises(CheckFailed, match="too few nonces"):
        checks.agrees_with(read_artifact_file(tmp_path / "other.json"), sample=1)


def test_a_reference_that_cannot_be_used_is_a_wrong_call(server, reference, tmp_path, capsys):
    for fields, cause in (
        ({"model": "Qwen/Qwen3-0.6B"}, "does not serve Qwen/Qwen3-0.6B"),
        ({"block_hash": None}, "lacks block_hash"),
        ({"dist_threshold": None}, "--dist-threshold"),
    ):
        assert selftest(server, "--reference", write_reference(tmp_path / "r.json", reference, "tiny", **fields)) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.live
def test_in_a_round_the_probe_passes_and_the_selftest_leaves_it_alone(server, capsys):
    assert probe(server) == 0
    server.pow("/init/generate", server.work(batch_size=2))
    server.wait_for_nonces(1)
    assert probe(server) == 0
    assert selftest(server) == 2
    assert "is mining" in capsys.readouterr().err
    assert server.pow("/status")["status"] == "GENERATING"


@pytest.mark.on("compiled")
def test_only_the_selftest_needs_the_api_key(server, monkeypatch, capsys):
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    assert probe(server) == 0
    assert main(["selftest", "--url", server.url]) == 2
    assert "--api-key" in capsys.readouterr().err
    monkeypatch.setenv("VLLM_API_KEY", server.api_key)
    assert main(["selftest", "--url", server.url, "--model", "absent"]) == 2
    assert f"but {server.model}" in capsys.readouterr().err


def test_without_a_server_the_probe_fails_and_the_selftest_cannot_run(capsys):
    url = f"http://127.0.0.1:{free_port()}"
    assert (main(["probe", "--url", url]), main(["selftest", "--url", url])) == (1, 2)
    assert "Check --url" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "unwanted"), [("probe", "numpy"), ("bench", "numpy"), ("selftest", "torch"), ("selftest", "vllm")]
)
def test_the_commands_start_without_heavy_imports(command, unwanted):
    code = f"import sys, gonka_poc.cli.{command}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_rust_front_end_which_has_none_of_the_routes_is_refused(launch):
    configuration = PLAIN.but(env={"VLLM_USE_RUST_FRONTEND": "1", "VLLM_RUST_FRONTEND_PATH": "/bin/false"})
    assert_refused(launch, configuration, "the Rust front end (VLLM_USE_RUST_FRONTEND)")
