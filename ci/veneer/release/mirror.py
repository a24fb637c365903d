"""Copies a release to another registry with its digest, signatures, attestations and tags."""

import logging
import re

from veneer.errors import CheckFailed
from veneer.image.labels import MOVING_TAG, fixed_tag
from veneer.image.manifest import OCI_INDEX, Image, Manifest
from veneer.image.reference import TAG, Reference
from veneer.release.evidence import attached_tag, bundles, present_kinds
from veneer.release.promote import one_at_a_time
from veneer.release.verify import verify
from veneer.tools import cosign
from veneer.tools.registry import Repository

log = logging.getLogger(__name__)


def mirror(image: Reference, repo: Reference, trust: cosign.Trust | None) -> tuple[Reference, list[str]]:
    """The copy and its tags. With `trust`, the original is verified before and the copy before it is tagged."""
    source, destination = Repository(image), Repository(repo)
    top = source.manifest(image.identifier)
    if trust:
        verify(image.at(top.digest), trust).require("Nothing was copied.")
    elif not any(kind == cosign.SIGNATURE for _, kind in present_kinds(source, top.digest)):
        raise CheckFailed(f"{image} is not signed, so it is not a release.", "Copy other images with `crane copy`.")
    manifests = [*(source.manifest(child.digest) for child in top.children), top]
    with one_at_a_time(repo):
        for manifest in manifests:
            log.info("Copying %s", image.at(manifest.digest))
            _copy(manifest, source, destination)
            _copy_attached(manifest.digest, source, destination)
        if trust:
            verify(repo.at(top.digest), trust).require("The copy got no tag. Run again to finish.")
        tags = _tags_now_on(top, source, manifests[0])
        for tag in reversed(tags):
            destination.put_manifest(top, tag)
    return repo.at(top.digest), tags


def _copy(manifest: Manifest, source: Repository, destination: Repository) -> None:
    for blob in manifest.blobs:
        destination.copy_blob(blob, source)
    destination.put_manifest(manifest)


def _copy_attached(digest: str, source: Repository, destination: Repository) -> None:
    """What the destination has for this digest already, such as its own signature, stays."""
    for tag in (attached_tag(digest, suffix) for suffix in (".sbom", ".att", ".sig")):
        if (holder := source.find_manifest(tag)) is None:
            continue
        _copy(holder, source, destination)
        there = destination.find_manifest(tag)
        if others := [layer for layer in (there.layers if there else []) if layer not in holder.layers]:
            joined = Image.holding([*others, *holder.layers])
            destination.put_blob(joined.config_content)
            holder = joined.manifest
        destination.put_manifest(holder, tag)
    copied = bundles(source, digest)
    for bundle in copied:
        _copy(bundle, source, destination)
    if copied and destination.referrers(digest) is None:
        listed = {bundle.digest: bundle for bundle in (*bundles(destination, digest), *copied)}
        entries = [bundle.descriptor(artifactType=bundle.artifact_type).fields() for bundle in listed.values()]
        destination.put_manifest(Manifest.of(OCI_INDEX, manifests=entries), attached_tag(digest))


def _tags_now_on(top: Manifest, source: Repository, platform_image: Manifest) -> list[str]:
    """Only tags that name this digest at the source: mirroring an old release must not move the moving tag back."""
    moving = source.image(platform_image).labels.get(MOVING_TAG, "")
    tags = [moving, fixed_tag(moving, top.digest)] if re.fullmatch(TAG, moving) else []
    return [tag for tag in tags if source.find_manifest(tag) == top]
