"""The signatures and attestations that a registry holds for one digest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from veneer.image.manifest import Descriptor, Manifest, hex_of
from veneer.image.reference import Reference
from veneer.tools import cosign
from veneer.tools.cosign import Format, Trust
from veneer.tools.registry import Corrupt, Missing, Repository

KINDS = (cosign.SIGNATURE, cosign.SBOM, cosign.PROVENANCE, cosign.TEST_RESULT)


def attached_tag(digest: str, suffix: str = "") -> str:
    """cosign's tags: `.sig`, `.att`, `.sbom`, and with no suffix the list of bundles."""
    return f"sha256-{hex_of(digest)}{suffix}"


def bundles(repository: Repository, digest: str) -> list[Manifest]:
    listed: list[Descriptor] | None = repository.referrers(digest)
    if listed is None:
        index = repository.find_manifest(attached_tag(digest))
        listed = index.children if index else []
    return [manifest for descriptor in listed if (manifest := repository.find_manifest(descriptor.digest))]


def present_kinds(repository: Repository, digest: str) -> set[tuple[Format, str | None]]:
    """What claims to be there. Nothing is verified."""
    claimed = [_claimed_kind(repository, bundle) for bundle in bundles(repository, digest)]
    present = {(Format.BUNDLE, kind) for kind in claimed}
    if (signatures := repository.find_manifest(attached_tag(digest, ".sig"))) and signatures.layers:
        present.add((Format.LEGACY, cosign.SIGNATURE))
    attestations = repository.find_manifest(attached_tag(digest, ".att"))
    claimed = [
        (layer.annotations or {}).get("predicateType") for layer in (attestations.layers if attestations else [])
    ]
    return present | {(Format.LEGACY, kind) for kind in claimed if kind != cosign.SIGNATURE}


def _claimed_kind(repository: Repository, bundle: Manifest) -> str | None:
    """Read from the bundle itself: cosign annotates every bundle as a signature."""
    if not (bundle.layers and bundle.layers[0].mediaType.startswith("application/vnd.dev.sigstore.bundle")):
        return None
    try:
        return str(cosign.bundle_statement(repository.blob(bundle.layers[0], 64 << 20))["predicateType"])
    except (Missing, Corrupt, KeyError, TypeError, ValueError):
        return None


@dataclass(frozen=True)
class Evidence:
    """For each format and kind that is present: its verified predicates, or why cosign refused it."""

    verified: dict[tuple[Format, str], list[Any]]
    refused: dict[tuple[Format, str], str]

    def predicates(self, form: Format, kind: str) -> list[Any]:
        return self.verified.get((form, kind), [])


def gather(image: Reference, trust: Trust) -> Evidence:
    evidence, repository = Evidence({}, {}), Repository(image)

    def check(item: tuple[Format, str]) -> None:
        try:
            try:
                statements = cosign.verify(trust, image, *item)
            except cosign.NotVerified:
                # cosign takes a failed listing of bundles for an empty one. Our own request waits out a busy registry.
                repository.find_manifest(image.identifier)
                statements = cosign.verify(trust, image, *item)
        except cosign.NotVerified as refusal:
            evidence.refused[item] = str(refusal)
        else:
            evidence.verified[item] = [statement.get("predicate") for statement in statements]

    present = present_kinds(repository, image.identifier)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, [(form, kind) for form in Format for kind in KINDS if (form, kind) in present]))
    return evidence
