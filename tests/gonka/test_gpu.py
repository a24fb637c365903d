"""What only a GPU can show: CUDA graphs, and the compiled kernels inside the engine."""

import pytest
from client import distances, network_threshold
from configurations import DECODE, FINDS_OUR_EXTENSIONS

pytestmark = pytest.mark.gpu

WATCHED = DECODE.but("--worker-extension-cls=graph_trace.Extension", env=FINDS_OUR_EXTENSIONS)


def replays_for_a_nonce(server, **fields):
    file = server.folder / "replays"
    file.touch()
    before = file.stat().st_size
    server.artifacts([1], **fields)
    server.wait_until_empty()
    return file.stat().st_size - before


def test_a_decode_step_is_one_graph_and_a_prefill_nonce_none(launch):
    with launch(WATCHED) as server:
        assert replays_for_a_nonce(server, steps=25) - replays_for_a_nonce(server, steps=5) == 20
        assert replays_for_a_nonce(server) == 0


def test_in_bfloat16_a_server_on_either_path_accepts_the_others_work(launch):
    test = {"dist_threshold": 0.017, "p_mismatch": 0.1, "fraud_threshold": 0.01}  # the network's strictest
    with launch(DECODE.but(dtype="bfloat16", env={"GONKA_POC_KERNELS": "torch"})) as prover:
        assert "are computed with torch" in prover.log()
        vectors, points = prover.artifacts(range(64)), prover.artifacts(range(64), seq_len=256, steps=256)
    with launch(DECODE.but(dtype="bfloat16", env={"GONKA_POC_KERNELS": "triton"})) as validator:
        assert "are computed with triton" in validator.log()
        gaps = distances(validator.artifacts(range(64)), vectors)
        body = validator.validation(points, seq_len=256, steps=256, batch_size=3, wait=True)
        verdict = validator.pow("/generate", body | {"stat_test": test})
    print(f"largest prefill distance {max(gaps)}; decode mismatches {verdict['n_mismatch']}")
    assert max(gaps) < network_threshold(validator.model)
    assert (verdict["n_total"], verdict["fraud_detected"]) == (64, False)
