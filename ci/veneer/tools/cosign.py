"""cosign: signs and verifies, by key with no Sigstore service, or keyless through the public ones."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from veneer.errors import VeneerError
from veneer.image.documents import decode
from veneer.image.manifest import canonical, hex_of
from veneer.image.reference import Reference
from veneer.tools.cache import cache_dir, filled_once, read_document, scratch
from veneer.tools.process import ProgramFailed, pinned, run
from veneer.tools.registry import Repository
from veneer.tools.transport import Transient, retrying

SIGNATURE = "https://sigstore.dev/cosign/sign/v1"
SBOM = "https://spdx.dev/Document"
PROVENANCE = "https://slsa.dev/provenance/v1"
TEST_RESULT = "https://in-toto.io/attestation/test-result/v0.1"

Statement = dict[str, Any]

_NETWORK_FAULT = re.compile(
    r"TOOMANYREQUESTS|UNAVAILABLE|status code (408|429|5\d\d)|connection (refused|reset)|broken pipe|\bEOF\b"
    r"|dial tcp|net/http:|i/o timeout|stream error|GOAWAY|deadline exceeded"
    r"|(GET|HEAD|POST|PUT|PATCH) https?://\S+: UNKNOWN"
)
_SIGSTORE_FAULT = re.compile(r"sigstore\.dev/[^c]|\bTUF\b|\btuf\b")


class Format(Enum):
    """cosign 3 looks for bundles; cosign 2 and Kyverno look for the `.sig` and `.att` tags."""

    BUNDLE = "bundle"
    LEGACY = "legacy"


class NotVerified(Exception):
    """Nothing of this kind was signed by whom the caller trusts."""


@dataclass(frozen=True)
class Trust:
    """A public key in PEM form, or an exact identity and issuer."""

    public_key: str | None = None
    identity: str | None = None
    issuer: str | None = None

    @property
    def fingerprint(self) -> str | None:
        if self.public_key is None:
            return None
        return "sha256:" + hashlib.sha256(base64.b64decode(re.sub("-----.*?-----", "", self.public_key))).hexdigest()

    def __str__(self) -> str:
        return f"the key {self.fingerprint[:19]}" if self.fingerprint else f"{self.identity} ({self.issuer})"


@dataclass(frozen=True)
class Signer:
    """Signs with `key`, or keyless without one. `trust` is what then verifies its signatures."""

    trust: Trust
    key: str | None = None
    password: str = field(default="", repr=False)


def key_trust(key: str) -> Trust:
    """Trust in a public key's file, or in a key that a key service holds."""
    if "://" in key:
        return key_signer(key, os.environ.get("COSIGN_PASSWORD", "")).trust
    text = decode(read_document(Path(key)), key)
    body = re.search(r"-----BEGIN PUBLIC KEY-----([A-Za-z0-9+/=\s]+)-----END PUBLIC KEY-----", text)
    lines = body[1].split() if body else []
    if not lines or len("".join(lines)) % 4:
        raise VeneerError(f"{key} is not a public key.", "Pass the cosign.pub of `cosign generate-key-pair`.")
    return Trust("\n".join(["-----BEGIN PUBLIC KEY-----", *lines, "-----END PUBLIC KEY-----", ""]))


def key_signer(key: str, password: str) -> Signer:
    if "://" not in key:
        read_document(Path(key))
    try:
        public = run([pinned("cosign"), "public-key", "--key", key], env={"COSIGN_PASSWORD": password})
    except ProgramFailed as failure:
        raise VeneerError(
            f"Cannot sign with the key {key}: {_reason(failure)}.",
            "Pass the private key of `cosign generate-key-pair`, and its password in COSIGN_PASSWORD.",
        ) from failure
    return Signer(Trust(public.decode()), key, password)


def generate_key(folder: Path) -> Signer:
    run([pinned("cosign"), "generate-key-pair"], env={"COSIGN_PASSWORD": ""}, cwd=folder)
    return Signer(key_trust(str(folder / "cosign.pub")), str(folder / "cosign.key"))


def sign(signer: Signer, image: Reference, form: Format, kind: str, predicate: object = None) -> None:
    """Attach a signature or an attestation. Two at once on one image can lose one, so calls go in sequence."""
    with scratch() as folder:
        what = ["sign"] if kind == SIGNATURE else ["attest", *_predicate_flags(folder, kind, predicate)]
        try:
            _on_registry(image, [*what, *_signing_flags(signer, form)], signer.password)
        except ProgramFailed as failure:
            raise VeneerError(
                f"cosign could not sign {image}: {_reason(failure)}.", "Run again to finish."
            ) from failure


def verify(trust: Trust, image: Reference, form: Format, kind: str) -> list[Statement]:
    """The verified statements of one kind. `cosign verify` takes any bundle for a signature, so those go by type."""
    is_plain_signature = (form, kind) == (Format.LEGACY, SIGNATURE)
    what = ["verify"] if is_plain_signature else ["verify-attestation", "--type", kind]
    with _verifying_flags(trust, form) as flags:
        try:
            output = _on_registry(image, [*what, *flags])
        except ProgramFailed as failure:
            raise NotVerified(_reason(failure)) from failure
    if is_plain_signature:
        return list(json.loads(output))
    statements = [json.loads(base64.b64decode(json.loads(line)["payload"])) for line in output.splitlines() if line]
    return [statement for statement in statements if statement.get("predicateType") == kind]


def attest_file(signer: Signer, file: Path, kind: str, predicate: object) -> bytes:
    """A bundle that holds a signed statement about a file."""
    with scratch() as folder:
        flags = [*_predicate_flags(folder, kind, predicate), *_signing_flags(signer, Format.BUNDLE)]
        try:
            _cosign(["attest-blob", *flags, "--bundle", str(folder / "bundle.json"), str(file)], signer.password)
        except ProgramFailed as failure:
            raise VeneerError(f"cosign could not sign {file}: {_reason(failure)}.", "Run again to finish.") from failure
        return (folder / "bundle.json").read_bytes()


def verify_file(trust: Trust, digest: str, kind: str, bundle: bytes) -> Statement:
    with scratch() as folder, _verifying_flags(trust, Format.BUNDLE) as flags:
        (folder / "bundle.json").write_bytes(bundle)
        subject = ["--digest", hex_of(digest), "--digestAlg", "sha256"]
        try:
            _cosign(
                ["verify-blob-attestation", *flags, "--type", kind, "--bundle", str(folder / "bundle.json"), *subject]
            )
            return bundle_statement(bundle)
        except (ProgramFailed, KeyError) as failure:
            raise NotVerified(f"it is not signed by {trust}") from failure


def bundle_statement(bundle: bytes) -> Statement:
    """What a bundle says, unverified."""
    statement: Statement = json.loads(base64.b64decode(json.loads(bundle)["dsseEnvelope"]["payload"]))
    return statement


def _cosign(arguments: list[str], password: str = "") -> bytes:
    try:
        return run([pinned("cosign"), *arguments], env={"COSIGN_PASSWORD": password})
    except ProgramFailed as failure:
        if "--key" not in arguments and _SIGSTORE_FAULT.search(failure.output):
            raise VeneerError(
                f"cosign could not use Sigstore's services: {_reason(failure)}.", "Check the network, and run again."
            ) from failure
        raise


def _on_registry(image: Reference, arguments: list[str], password: str = "") -> bytes:
    def attempt() -> bytes:
        try:
            return _cosign([*arguments, str(image)], password)
        except ProgramFailed as failure:
            if not _NETWORK_FAULT.search(failure.output):
                raise
            # cosign ignores Retry-After. Our own request waits for as long as the registry asks.
            Repository(image).find_manifest(image.identifier)
            raise Transient(_reason(failure)) from failure

    return retrying(image.registry, attempt)


def _predicate_flags(folder: Path, kind: str, predicate: object) -> list[str]:
    (folder / "predicate.json").write_bytes(canonical(predicate))
    # By URI: given its short name for a type, cosign rewrites the predicate, and drops or respells fields.
    return ["--type", kind, "--predicate", str(folder / "predicate.json")]


def _signing_flags(signer: Signer, form: Format) -> list[str]:
    flags = ["--yes", *(["--key", signer.key] if signer.key else [])]
    if form is Format.LEGACY:
        no_log = ["--tlog-upload=false"] if signer.key else []
        return [*flags, "--new-bundle-format=false", "--use-signing-config=false", *no_log]
    offline = ["--signing-config", _no_services("signing-config"), "--trusted-root", _no_services("trusted-root")]
    return [*flags, *(offline if signer.key else [])]


@contextmanager
def _verifying_flags(trust: Trust, form: Format) -> Iterator[list[str]]:
    flags = [f"--new-bundle-format={str(form is Format.BUNDLE).lower()}"]
    if trust.public_key is None:
        yield [*flags, f"--certificate-identity={trust.identity}", f"--certificate-oidc-issuer={trust.issuer}"]
        return
    with scratch() as folder:
        (folder / "cosign.pub").write_text(trust.public_key)
        root = ["--trusted-root", _no_services("trusted-root")]
        yield [*flags, "--key", str(folder / "cosign.pub"), "--insecure-ignore-tlog", *root]


def _no_services(kind: str) -> str:
    """A configuration that names no Sigstore service; without one cosign would fetch the public one."""

    def create(folder: Path) -> None:
        run([pinned("cosign"), kind, "create", "--out", folder / "empty.json"])

    return str(filled_once(cache_dir("cosign") / kind, create) / "empty.json")


def _reason(failure: ProgramFailed) -> str:
    error = re.search(r"^Error: (.*?)(?=^error during command execution|\Z)", failure.output, re.M | re.S)
    return " ".join((error[1] if error else failure.output).split())[:400]
