"""What only a GPU can show: CUDA graphs, Inductor's cache, and the compiled kernels inside the engine."""

import pytest
from client import BLOCK_HASH, PUBLIC_KEY, distances, network_threshold
from configurations import DECODE, FINDS_OUR_EXTENSIONS

pytestmark = pytest.mark.gpu

WATCHED = DECODE.but("--worker-extension-cls=graph_trace.Extension", env=FINDS_OUR_EXTENSIONS)
FROM_THE_CACHE = "Directly load"


def replays_for_a_nonce(server, **fields):
    file = server.folder / "replays"
    file.touch()
    before = file.stat().st_size
    server.artifacts([1], **fields)
    server.wait_until_empty()
    return file.stat().st_size - before


def test_a_decode_step_is_one_graph_and_the_cache_has_none_without_hooks(launch, decode_reference, tmp_path):
    cached = WATCHED.but(env={"VLLM_CACHE_ROOT": str(tmp_path)})
    with launch(cached.but(env={"GONKA_POC_DECODE": "0"})) as server:
        assert server.chat()["choices"]
    expected = decode_reference().artifacts(BLOCK_HASH, PUBLIC_KEY, range(4), server.seq_len, 6)
    for is_second_start in (False, True):
        with launch(cached) as server:
            assert (FROM_THE_CACHE in server.log()) == is_second_start
            assert server.artifacts(range(4), steps=6) == expected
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
