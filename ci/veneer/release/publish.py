"""Pushes a built release by digest, then attests and signs it. What is there already is left alone."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from veneer.image import spdx
from veneer.image.layer import StoredLayer
from veneer.image.manifest import OCI_CONFIG, OCI_MANIFEST, Image, canonical, single_image_config
from veneer.image.overlay import Overlay
from veneer.image.provenance import Provenance
from veneer.image.reference import Reference
from veneer.image.results import Results
from veneer.release.bases import copy_layers
from veneer.release.build import Built, BuiltImage
from veneer.release.evidence import Evidence, attached_tag, gather
from veneer.tools import cosign, syft
from veneer.tools.cache import scratch
from veneer.tools.cosign import Format, Signer
from veneer.tools.registry import Repository

log = logging.getLogger(__name__)

_SAYINGS = {
    cosign.SBOM: "Attesting the SBOM",
    cosign.PROVENANCE: "Attesting the provenance",
    cosign.TEST_RESULT: "Attesting test results",
    cosign.SIGNATURE: "Signing",
}


def push(built: Built, repository: Repository) -> None:
    for one in built.images:
        log.info("Pushing %s (%s)", repository.reference.at(one.image.manifest.digest), one.image.platform)
        copy_layers(one.footing.base, repository)
        if wheels := one.footing.wheels:
            repository.put_file(wheels.layer.descriptor, wheels.layer.path)
        repository.put_blob(one.layer.compressed)
        repository.put_blob(one.image.config_content)
        repository.put_manifest(one.image.manifest)
    repository.put_manifest(built.manifest)


def attest_and_sign(
    built: Built, overlay: Overlay, repository: Repository, signer: Signer, results: Sequence[Results]
) -> Provenance:
    """Return the provenance that the release now carries, which may be that of an earlier run."""
    name, top = repository.reference.name, repository.reference.at(built.manifest.digest)
    sboms = {one.image.platform: cache(partial(_full_sbom, name, one, overlay)) for one in built.images}
    if not built.manifest.is_index:
        return _complete(top, signer, sboms[built.images[0].image.platform], built.provenance, results)
    digests = {one.image.platform: one.image.manifest.digest for one in built.images}
    for platform, digest in digests.items():
        _complete(top.at(digest), signer, sboms[platform], built.provenance.for_platform(platform), [])

    def index_sbom() -> spdx.Spdx:
        return spdx.describe_index(name, top.identifier, {p: (digest, sboms[p]()) for p, digest in digests.items()})

    return _complete(top, signer, index_sbom, built.provenance, results)


def _complete(
    image: Reference, signer: Signer, sbom: Callable[[], spdx.Spdx], provenance: Provenance, results: Sequence[Results]
) -> Provenance:
    evidence, repository = gather(image, signer.trust), Repository(image)

    def is_whole_sbom(predicate: Any) -> bool:
        full = spdx.full_digest(predicate) if spdx.described_digest(predicate) == image.digest else None
        return full is not None and repository.blob_size(full) is not None

    # A later commit that builds the same image adds nothing, unless it takes the place of uncommitted changes.
    earlier = [Provenance.from_predicate(p) for form in Format for p in evidence.predicates(form, cosign.PROVENANCE)]
    alike = [found for found in (provenance, *earlier) if found and found.parameters == provenance.parameters]
    best = [found for found in alike if found.source.is_exact] or alike

    def is_this_build(predicate: Any) -> bool:
        return Provenance.from_predicate(predicate) in best

    def store_sbom() -> spdx.Spdx:
        full = sbom()
        content = canonical(full)
        repository.put_files({spdx.MEDIA_TYPE: content}, attached_tag(image.identifier, ".sbom"))
        return spdx.summarise(full, content)

    ensure = partial(_ensure, image, signer, evidence)
    ensure(cosign.SBOM, is_whole_sbom, store_sbom)
    carried = ensure(cosign.PROVENANCE, is_this_build, provenance.predicate)
    for result in results:
        ensure(cosign.TEST_RESULT, partial(_repeats, result), result.predicate)
    # Last, so that a signature stands only on a release that is whole.
    ensure(cosign.SIGNATURE, lambda _: True, dict)
    return Provenance.from_predicate(carried) or provenance


def _repeats(results: Results, predicate: Any) -> bool:
    return results.repeats(Results.from_predicate(predicate))


def _ensure(
    image: Reference,
    signer: Signer,
    evidence: Evidence,
    kind: str,
    suits: Callable[[Any], bool],
    make: Callable[[], Any],
) -> Any:
    """Have a suitable predicate of this kind in both formats, and return it."""
    found = {form: [predicate for predicate in evidence.predicates(form, kind) if suits(predicate)] for form in Format}
    suitable = [predicate for predicates in found.values() for predicate in predicates]
    predicate = min(suitable, key=canonical) if suitable else make()
    for form in Format:
        if not found[form]:
            log.info("%s (%s format)", _SAYINGS[kind], form.value)
            cosign.sign(signer, image, form, kind, predicate)
    return predicate


def _full_sbom(name: str, built: BuiltImage, overlay: Overlay) -> spdx.Spdx:
    log.info("Scanning the overlay's layer")
    layer, record, wheels = built.layer, built.footing.record, built.footing.wheels
    with scratch() as folder:
        (folder / "layer").write_bytes(layer.compressed)
        scan = _scan_alone(StoredLayer(folder / "layer", layer.descriptor(), layer.diff_id), built.image.platform)
    replaced = []
    for path, content in sorted(overlay.replacements.items()):
        real = record.tree.resolve(f"{record.facts.site_packages}/{path}")
        if original := record.tree.node(real):
            replaced.append(spdx.Replaced(real, path.partition("/")[0], original.digest, content))
    digest, base = built.image.manifest.digest, json.loads(record.sbom_content)
    if wheels is None:
        return spdx.compose(name, digest, base, scan, replaced)
    log.info("Scanning the wheels' layer")
    installed = _scan_alone(wheels.layer, built.image.platform)
    document = spdx.compose(name, digest, spdx.without(base, wheels.lost), scan, replaced, installed)
    spdx.remark(document, f"This image is {wheels.preview}.")
    return document


def _scan_alone(layer: StoredLayer, platform: str) -> spdx.Spdx:
    alone = Image.of(OCI_MANIFEST, OCI_CONFIG, single_image_config(platform, [layer.diff_id]), [layer.descriptor])
    return syft.scan(alone, {layer.descriptor.digest: layer.path})
