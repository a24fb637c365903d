"""Reads artifact files: Gonka's published ones, a /generate result, a callback's payload, or a bare list."""

import json
import math
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gonka_poc.cli.outcome import CannotRun

# Artifacts can be compared only if these agree.
CHALLENGE_FIELDS = {"block_hash": str, "public_key": str, "seq_len": int, "k_dim": int, "poc_stronger_rng": bool}
KINDS = {str: "a string", int: "a whole number", bool: "true or false", float: "a number"}


@dataclass(frozen=True)
class ArtifactFile:
    path: Path
    vectors: dict[int, str]
    challenge: dict[str, Any]  # those of CHALLENGE_FIELDS that the file states
    model: str | None
    dist_threshold: float | None


def read_artifact_file(path: Path) -> ArtifactFile:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise CannotRun(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise CannotRun(f"{path} is not JSON: {error}") from error
    try:
        return _parse(path, document if isinstance(document, dict) else {"artifacts": document})
    except ValueError as error:
        raise CannotRun(f"{path}: {error}") from error


def _parse(path: Path, document: dict[str, Any]) -> ArtifactFile:
    encoding = document.get("encoding") or {}
    if not isinstance(encoding, dict) or (encoding.get("dtype", "f16"), encoding.get("endian", "le")) != ("f16", "le"):
        raise ValueError(f"the encoding is {reprlib.repr(encoding)}, but artifacts are little-endian f16")
    stated = {"k_dim": encoding.get("k_dim")} | {key: value for key, value in document.items() if value is not None}
    challenge = {name: _field(stated, name, kind) for name, kind in CHALLENGE_FIELDS.items()}
    threshold = _field(stated, "dist_threshold", float)
    if threshold is not None and not 0 <= threshold < math.inf:
        raise ValueError(f"dist_threshold must be a distance, not {threshold}")
    return ArtifactFile(
        path,
        _vectors(document.get("artifacts")),
        {name: value for name, value in challenge.items() if value is not None},
        _field(stated, "model", str),
        threshold,
    )


def _field(owner: dict[str, Any], name: str, kind: type, place: str = "") -> Any:
    value = owner.get(name)
    if value is None or type(value) is kind or (kind, type(value)) == (float, int):
        return value
    if kind is int and isinstance(value, float) and value.is_integer():
        return int(value)
    raise ValueError(f"{place}{name} must be {KINDS[kind]}, not {reprlib.repr(value)}")


def _vectors(artifacts: Any) -> dict[int, str]:
    if not isinstance(artifacts, list) or not artifacts:
        raise ValueError('no artifacts; expected {"artifacts": [{"nonce": 0, "vector_b64": "..."}]}')
    vectors: dict[int, str] = {}
    for index, artifact in enumerate(artifacts):
        if isinstance(artifact, dict) and artifact.get("k_points_steps"):
            raise ValueError(
                f"artifacts[{index}] is of the decode scheme, whose points differ even between honest hosts. "
                "Such artifacts can be compared only by validation: post them to a server's /api/v1/pow/generate"
            )
        if not isinstance(artifact, dict) or None in (artifact.get("nonce"), artifact.get("vector_b64")):
            raise ValueError(f"artifacts[{index}] must have a nonce and a vector_b64, but is {reprlib.repr(artifact)}")
        nonce = _field(artifact, "nonce", int, f"artifacts[{index}].")
        vector = _field(artifact, "vector_b64", str, f"artifacts[{index}].").strip()
        # A callback that was sent twice repeats its artifacts exactly.
        if vectors.setdefault(nonce, vector) != vector:
            raise ValueError(f"nonce {nonce} has two different vectors; keep one round in a file")
    return vectors
