"""`gonka-poc compare`: the verdict that a validator with the artifacts of one file would give on those of another."""

import argparse
import dataclasses
import json
import math
import statistics
from collections.abc import Mapping
from typing import Any

from gonka_poc.cli.artifact_files import ArtifactFile, read_artifact_file
from gonka_poc.cli.network import thresholds_for
from gonka_poc.cli.outcome import FAILED, PASSED, CannotRun
from gonka_poc.protocol.artifacts import decode
from gonka_poc.protocol.fraud import NoVerdictError, StatTest, distance, judge

LISTED_NONCES = 20


def is_artifact(vector_b64: str, k_dim: int | None) -> bool:
    values = decode(vector_b64)
    return values is not None and len(values) == (k_dim or len(values)) > 0 and all(map(math.isfinite, values))


def compare(own: Mapping[int, str | None], received: Mapping[int, str], test: StatTest) -> dict[str, Any]:
    """The verdict fields, and the distances between the vectors that are well-formed."""
    verdict = judge(own, received, test)
    gaps = [distance(vector, received[nonce]) for nonce, vector in own.items() if vector is not None]
    finite = [gap for gap in gaps if math.isfinite(gap)]
    summaries: dict[str, Any] = {"mean": statistics.fmean, "median": statistics.median, "max": max}
    distances = {f"{name}_distance": summary(finite) if finite else None for name, summary in summaries.items()}
    return dataclasses.asdict(verdict) | distances | dataclasses.asdict(test)


def _dist_threshold(given: float | None, a: ArtifactFile, b: ArtifactFile) -> float:
    stated = {file.dist_threshold for file in (a, b)} - {None}
    if given is None and len(stated) > 1:
        raise CannotRun("the files state different thresholds; choose one with --dist-threshold")
    for threshold in (given, *stated, thresholds_for([a.model, b.model]).distance):
        if threshold is not None:
            return threshold
    raise CannotRun("neither file states a threshold; give the network's for this model with --dist-threshold")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value[:LISTED_NONCES])) + (" ..." if len(value) > LISTED_NONCES else "") or "none"
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value)


def run(options: argparse.Namespace) -> int:
    a, b = read_artifact_file(options.validator), read_artifact_file(options.prover)
    for file in (a, b):
        if file.points:
            raise CannotRun(
                f"{file.path} is of the decode scheme, whose points differ even between honest hosts. "
                "Such artifacts can be compared only by validation: give it to selftest --reference"
            )
    for name, value in a.challenge.items():
        if b.challenge.get(name, value) != value:
            raise CannotRun(f"the files answer different challenges: {name} is {value!r} and {b.challenge[name]!r}")
    k_dim = (a.challenge | b.challenge).get("k_dim")
    own = {n: vector if is_artifact(vector, k_dim) else None for n, vector in a.vectors.items() if n in b.vectors}
    if not own:
        raise CannotRun(f"{a.path} and {b.path} have no nonce in common")
    test = StatTest(_dist_threshold(options.dist_threshold, a, b), options.p_mismatch, options.fraud_threshold)
    try:
        result = compare(own, b.vectors, test)
    except NoVerdictError as error:
        raise CannotRun(f"{a.path}: {error}") from error

    if options.json:
        print(json.dumps(result))
    else:
        print("\n".join(f"{name:<17}{_shown(value)}" for name, value in result.items()))
    return FAILED if result["fraud_detected"] else PASSED
