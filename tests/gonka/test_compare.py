"""`gonka-poc compare`, as a host calls it."""

import base64
import json
import subprocess
import sys

import numpy as np
import pytest
from test_published_artifacts import FOLDER, published

from gonka_poc.cli import main

CHALLENGE = {"block_hash": "B", "public_key": "P", "seq_len": 8, "k_dim": 2}


def artifact(nonce, *values):
    return {"nonce": nonce, "vector_b64": base64.b64encode(np.array(values, "<f2").tobytes()).decode()}


HONEST = [artifact(nonce, 1, 0) for nonce in range(6)]


@pytest.fixture
def compare(tmp_path, capsys):
    def run(a, b, *flags):
        for name, content in (("a", a), ("b", b)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        status = main(["compare", str(tmp_path / "a"), str(tmp_path / "b"), "--json", *flags])
        output = capsys.readouterr()
        return status, output.err if status == 2 else json.loads(output.out)

    return run


@pytest.mark.parametrize(
    ("pair", "threshold", "p_mismatch", "expected"),
    [
        (("kimi-k2.6-b200", "kimi-k2.6-b300"), "0.4", "0.001", (1, 884, 12, 1.9754e-10, 0.185008)),
        (("kimi-k2.6-b200", "kimi-k2.6-b300"), "0.4", "0.02", (0, 884, 12, 0.938616, 0.185008)),
        (("minimax-m2.7-fp8-h100", "minimax-m2.7-awq4-h100"), "0.75", "0.1", (1, 1000, 465, 8.85e-192, 0.752)),
    ],
)
def test_published_comparisons(pair, threshold, p_mismatch, expected):
    published(pair[0])
    files = [FOLDER / f"{name}.json" for name in pair]
    flags = ["--dist-threshold", threshold, "--p-mismatch", p_mismatch, "--json"]
    result = subprocess.run([sys.executable, "-m", "gonka_poc", "compare", *files, *flags], capture_output=True)
    verdict = json.loads(result.stdout)
    figures = [verdict[name] for name in ("n_total", "n_mismatch", "p_value", "mean_distance")]
    assert (result.returncode, *figures) == pytest.approx(expected, rel=1e-3, abs=0)
    assert verdict["fraud_detected"] == bool(result.returncode)


def test_a_bad_vector_is_excluded_in_the_trusted_file_and_a_mismatch_in_the_other(compare):
    trusted = [artifact(0, np.nan, 0), artifact(1, 1), *HONEST[2:], artifact(9, 1, 0)]
    judged = [
        *HONEST[:2],
        {"nonce": 2, "vector_b64": "?"},
        artifact(3, 0, 1),
        artifact(4, 1, 0.5),
        HONEST[5],
        HONEST[5],
    ]
    status, verdict = compare(CHALLENGE | {"artifacts": trusted, "dist_threshold": 0.5}, judged)
    assert (status, verdict["n_total"]) == (0, 4)
    assert (verdict["excluded_nonces"], verdict["mismatch_nonces"]) == ([0, 1], [2, 3])
    assert verdict["p_value"] == pytest.approx(1 - 0.9**4 - 4 * 0.1 * 0.9**3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(compare, encoding):
    status, verdict = compare(json.dumps(HONEST).encode(encoding), HONEST, "--dist-threshold", "0")
    assert (status, verdict["n_total"], verdict["n_mismatch"]) == (0, 6, 0)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (b"", "is not JSON"),
        ({"artifacts": []}, "no artifacts"),
        ([{"nonce": 0}], "artifacts[0] must have"),
        ([HONEST[0] | {"nonce": True}], "nonce must be a whole number"),
        ([HONEST[0], artifact(0, 0, 1)], "nonce 0 has two different vectors"),
        ([artifact(7, 1, 0)], "no nonce in common"),
        ({"artifacts": HONEST, "block_hash": "C"}, "block_hash is 'B' and 'C'"),
        ({"artifacts": HONEST, "encoding": {"k_dim": 12}}, "k_dim is 2 and 12"),
        ({"artifacts": HONEST, "encoding": {"dtype": "f32"}}, "little-endian f16"),
        ([{"nonce": 0, "vector_b64": "", "k_points_steps": [3, 15]}], "only by validation"),
        ({"artifacts": [*HONEST, {"nonce": 9, "k_points_steps": [0]}]}, "artifacts[6] is of the decode scheme"),
        ([{"nonce": 0, "k_points": " 3F "}], "only by validation"),
        ([{"nonce": 0, "k_points": "3g"}], "points from 0 to 15"),
        ([{"nonce": 0, "k_points_steps": [3, 16]}], "points from 0 to 15"),
        ([{"nonce": 0, "k_points": "3f"}, *HONEST], "artifacts[1] must have a nonce and two or more points"),
        ([{"nonce": 0, "k_points": "3f"}, {"nonce": 1, "k_points": "3f0"}], "numbers of points"),
        (HONEST, "--dist-threshold"),
    ],
)
def test_files_that_give_no_verdict(compare, other, cause):
    status, message = compare(CHALLENGE | {"artifacts": HONEST}, other)
    assert status == 2 and cause in message


@pytest.mark.parametrize("flags", [["--dist-threshold", "nan"], ["--p-mismatch", "1.5"], ["--dist-threshold", "0,4"]])
def test_impossible_parameters_are_a_wrong_call(compare, flags):
    with pytest.raises(SystemExit) as exit_:
        compare(HONEST, HONEST, *flags)
    assert exit_.value.code == 2
