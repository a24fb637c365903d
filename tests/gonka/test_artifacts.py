"""The real engine's artifacts, against transformers."""

import pytest
from client import BLOCK_HASH, EXACT, PUBLIC_KEY, distances


@pytest.mark.on("default", "stress")
@pytest.mark.parametrize("stronger_rng", [False, True])
def test_artifacts_are_those_of_transformers(server, reference, stronger_rng):
    nonces = [7, 0, -3, 2**31 - 1, 12, 5]
    artifacts = server.artifacts(nonces, poc_stronger_rng=stronger_rng)
    expected = reference().artifacts(BLOCK_HASH, PUBLIC_KEY, nonces, server.seq_len, stronger_rng=stronger_rng)
    assert [artifact["nonce"] for artifact in artifacts] == nonces
    assert max(distances(artifacts, expected)) < EXACT
