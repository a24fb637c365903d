"""The base record: all that a release needs to know of one platform's base, in one file."""

import io
import logging
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from veneer.errors import VeneerError
from veneer.image.facts import BaseFacts
from veneer.image.filetree import FileTree
from veneer.image.inventory import Inventory
from veneer.image.manifest import Descriptor, canonical, hex_of, sha256
from veneer.image.reference import Reference
from veneer.image.spdx import Spdx
from veneer.tools import cosign, syft
from veneer.tools.cache import cache_dir, filled_once, write_atomically
from veneer.tools.registry import LARGEST_MANIFEST, Repository
from veneer.tools.transport import RegistryError, RegistryUnreachable

log = logging.getLogger(__name__)

FORMAT = 1

_INVENTORY = "inventory.zip"
_KIND = "urn:veneer:base-record"
_RECORD_TYPE = "application/vnd.veneer.base-record.v1+zip"
_BUNDLE_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"


@dataclass(frozen=True)
class BaseRecord:
    path: Path
    facts: BaseFacts
    tree: FileTree
    sbom_content: bytes
    sources_archive: bytes
    inventory_archive: bytes  # empty in a record of an earlier veneer

    @classmethod
    def open(cls, digest: str, *, scanned: bool) -> Self | None:
        """The local record. A damaged one, or one about another base, is a miss."""
        path = record_path(digest, scanned=scanned)
        try:
            with zipfile.ZipFile(path) as archive:
                facts = BaseFacts.model_validate_json(archive.read("facts.json"))
                tree = FileTree.load(archive.read("files.sqlite"))
                inventory = archive.read(_INVENTORY) if _INVENTORY in archive.namelist() else b""
                record = cls(path, facts, tree, archive.read("sbom.spdx.json"), archive.read("sources.zip"), inventory)
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, OSError, ValidationError):
            log.warning("The cached record %s is damaged, and is ignored", path)
            return None
        return record if facts.digest == digest and bool(record.sbom_content) == scanned else None

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory.model_validate_json(zipfile.ZipFile(io.BytesIO(self.inventory_archive)).read("inventory.json"))

    def sources(self) -> Path:
        """A folder laid out like site-packages, with the base's own vLLM."""
        archive = zipfile.ZipFile(io.BytesIO(self.sources_archive))
        return filled_once(cache_dir("sources") / hex_of(sha256(self.sources_archive)), archive.extractall)


def records_dir() -> Path:
    return cache_dir("bases")


def record_path(digest: str, *, scanned: bool) -> Path:
    return records_dir() / f"{hex_of(digest)}-{FORMAT}-{f'syft{syft.version()}' if scanned else 'unscanned'}.zip"


def write_record(
    facts: BaseFacts, tree: FileTree, inventory: Inventory, sources: Iterable[tuple[str, bytes]], sbom: Spdx | None
) -> None:
    members = {
        "facts.json": facts.model_dump_json().encode(),
        "files.sqlite": tree.dump(),
        "sbom.spdx.json": canonical(sbom) if sbom else b"",
        "sources.zip": zipped(sources),
        _INVENTORY: zipped([("inventory.json", inventory.model_dump_json().encode())]),
    }
    write_atomically(record_path(facts.digest, scanned=bool(sbom)), zipped(members.items()))


def zipped(members: Iterable[tuple[str, bytes]]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members:
            method = zipfile.ZIP_STORED if name.endswith(".zip") else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), member, method, compresslevel=3)
    return content.getvalue()


class RecordStore:
    """Records in a repository of their own, each with a signed statement. The base itself is never signed."""

    def __init__(self, releases: Reference, trust: cosign.Trust) -> None:
        self._repository = Repository(Reference(releases.registry, f"{releases.repository}-bases"))
        self._trust = trust
        self._in_order: set[str] = set()

    def fetch(self, digest: str) -> BaseRecord | None:
        stored = self._signed_blob(digest)
        content = stored and self._download(stored)
        if not content:
            return None
        write_atomically(record_path(digest, scanned=True), content)
        record = BaseRecord.open(digest, scanned=True)
        if record:
            log.info("Took the base's record from %s", self._repository)
            self._in_order.add(digest)
        return record

    def publish(self, record: BaseRecord, signer: cosign.Signer) -> None:
        digest = record.facts.digest
        if digest in self._in_order:
            return
        content = record.path.read_bytes()
        stored = self._signed_blob(digest)
        is_there = stored and self._repository.blob_size(stored.digest) == stored.size
        if stored and is_there and (stored.digest == sha256(content) or self._download(stored)):
            return
        log.info("Storing the base's record in %s", self._repository)
        bundle = cosign.attest_file(signer, record.path, _KIND, _statement(digest))
        self._repository.put_files({_RECORD_TYPE: content, _BUNDLE_TYPE: bundle}, _tag(digest))

    def _signed_blob(self, digest: str) -> Descriptor | None:
        try:
            manifest = self._repository.find_manifest(_tag(digest))
            if manifest is None:
                return None
            record, bundle = manifest.layers
            signed = cosign.verify_file(
                self._trust, record.digest, _KIND, self._repository.blob(bundle, LARGEST_MANIFEST)
            )
            if signed["predicate"] != _statement(digest):
                raise cosign.NotVerified("its statement is about another base, format or syft")
        except RegistryUnreachable:
            raise
        except (cosign.NotVerified, VeneerError, ValueError) as problem:
            # Registries answer 401 or 403 for a repository that does not exist yet.
            if not (isinstance(problem, RegistryError) and problem.status in (401, 403)):
                self._ignore(problem)
            return None
        return record

    def _download(self, stored: Descriptor) -> bytes | None:
        try:
            return self._repository.blob(stored)
        except RegistryUnreachable:
            raise
        except VeneerError as problem:
            self._ignore(problem)
            return None

    def _ignore(self, problem: Exception) -> None:
        log.warning("Ignoring the record in %s: %s", self._repository, str(problem).partition("\n")[0])


def _statement(digest: str) -> dict[str, object]:
    return {"base": digest, "format": FORMAT, "syft": syft.version()}


def _tag(digest: str) -> str:
    return f"base-{hex_of(digest)}"
