"""Checks that the overlay fits a base, and works out the release. Nothing is pushed."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from veneer.errors import CheckFailed, VeneerError
from veneer.image.fit import check_fit
from veneer.image.install import image_variables, layer_entries
from veneer.image.labels import base_annotations, release_labels
from veneer.image.layer import Layer, append_layer
from veneer.image.manifest import Image, Manifest, top_manifest
from veneer.image.provenance import Parameters, PlatformBuild, Provenance
from veneer.release.bases import Base
from veneer.release.config import Target
from veneer.release.project import Project
from veneer.release.records import BaseRecord
from veneer.tools import buildx

log = logging.getLogger(__name__)

_QUICK_DOCKERFILE = "Dockerfile.quick"


@dataclass(frozen=True)
class BuiltImage:
    base: Base
    record: BaseRecord
    layer: Layer
    image: Image


@dataclass(frozen=True)
class Built:
    """A plain image for one platform, an index for several."""

    manifest: Manifest
    images: list[BuiltImage]
    provenance: Provenance


def build(project: Project, target: Target, bases: Sequence[tuple[Base, BaseRecord]], builder: str = "veneer") -> Built:
    overlay, trial = project.overlay, False
    for base, record in bases:
        if record.facts.release != target.vllm:
            raise CheckFailed(
                f"The base {base} has vLLM {record.facts.vllm}, but the target is {target.vllm}.",
                "Name the base of that release, or the target of this base.",
            )
        trial |= check_fit(overlay, record.facts, record.tree, str(base), allow_trial=target.trial)
    moving_tag = "-".join(filter(None, (target.vllm, overlay.tag, target.variant)))
    images = [_build_image(project, base, record, moving_tag, trial, builder) for base, record in bases]
    parameters = Parameters(
        target=target.name,
        vllm=target.vllm,
        moving_tag=moving_tag,
        trial=trial,
        builder=builder,
        base=bases[0][0].pinned,
        overlay=overlay.identity,
        platforms={
            built.image.platform: PlatformBuild(
                digest=built.image.manifest.digest,
                base_digest=built.base.digest,
                python=built.record.facts.python_version,
                cuda=built.record.facts.cuda,
            )
            for built in images
        },
    )
    manifests = {manifest.digest: manifest for base, _ in bases for manifest in (base.top, base.image.manifest)}
    top = top_manifest([built.image for built in images])
    return Built(top, images, Provenance(parameters, project.source, manifests, _run_details()))


def _build_image(project: Project, base: Base, record: BaseRecord, tag: str, trial: bool, builder: str) -> BuiltImage:
    overlay, facts = project.overlay, record.facts
    env = image_variables(overlay, facts, record.tree)
    if trial and overlay.trial_variable:
        env[overlay.trial_variable] = facts.release
    if builder == "buildx":
        log.info("Building with docker buildx")
        arguments = {"BASE_IMAGE": str(base.pinned.reference.at(base.digest)), "TRIAL": facts.release if trial else ""}
        layer = buildx.build_layer(_quick_dockerfile(project), base.image, arguments)
    else:
        layer = Layer.of(layer_entries(overlay, facts, record.tree))
    labels = release_labels(base.pinned.image, base.image, facts, overlay, tag)
    annotations = base_annotations(base.pinned.image, base.image)
    return BuiltImage(
        base, record, layer, append_layer(base.image, layer, env=env, labels=labels, annotations=annotations)
    )


def _quick_dockerfile(project: Project) -> Path:
    dockerfile = project.folder.resolve().parent / _QUICK_DOCKERFILE
    if not dockerfile.exists() or project.folder.resolve().name != "overlay" or project.overlay.replacements:
        raise VeneerError(
            f"--builder buildx builds only the overlay/ folder beside a {_QUICK_DOCKERFILE}, with no replaced files.",
            "Run it in a clone of veneer, or use the default builder.",
        )
    return dockerfile


def _run_details() -> dict[str, object]:
    builder, details = "urn:veneer:builder:local", {"finishedOn": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    if workflow := os.environ.get("GITHUB_WORKFLOW_REF"):
        server, repository, run, attempt = (
            os.environ.get(f"GITHUB_{name}", "") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID", "RUN_ATTEMPT")
        )
        builder = f"{server}/{workflow}"
        details["invocationId"] = f"{server}/{repository}/actions/runs/{run}/attempts/{attempt}"
    return {"builder": {"id": builder, "version": {"veneer": metadata.version("veneer")}}, "metadata": details}
