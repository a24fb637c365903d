"""A repository in a registry. Whatever is read is checked against its digest."""

import hashlib
import io
import logging
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TypeVar

import requests

from veneer.errors import CheckFailed, VeneerError
from veneer.image.manifest import MANIFEST_TYPES, OCI_INDEX, Descriptor, Image, Manifest, sha256
from veneer.image.reference import Reference
from veneer.tools.transport import RegistryError, Transient, retrying, transport

log = logging.getLogger(__name__)

T = TypeVar("T")

LARGEST_MANIFEST = 4 << 20
LARGEST_DOCUMENT = 512 << 20

_CHUNK = 1 << 20


class Missing(RegistryError):
    pass


class Corrupt(CheckFailed):
    def __init__(self, repository: str, digest: str) -> None:
        super().__init__(
            f"{repository} serves other bytes for {digest}.", "Its storage is damaged or was tampered with."
        )


class Repository:
    def __init__(self, reference: Reference) -> None:
        self.reference = Reference(reference.registry, reference.repository)
        self._transport = transport(reference.registry)

    def __str__(self) -> str:
        return self.reference.name

    def check_access(self) -> None:
        """Fail early where the registry is down or refuses the login. Nothing is written."""
        self._is_at("latest")

    def find_manifest(self, identifier: str) -> Manifest | None:
        def attempt() -> Manifest | None:
            headers = {"Accept": ", ".join(MANIFEST_TYPES)}
            with self._pull("GET", f"manifests/{identifier}", (200, 404), headers=headers, stream=True) as response:
                return Manifest(self._limited(response)) if response.ok else None

        manifest = self._retrying(attempt)
        if manifest and identifier.startswith("sha256:") and manifest.digest != identifier:
            raise Corrupt(str(self), identifier)
        return manifest

    def manifest(self, identifier: str) -> Manifest:
        manifest = self.find_manifest(identifier)
        if manifest is None:
            separator = "@" if identifier.startswith("sha256:") else ":"
            raise Missing(
                f"The registry has no {self}{separator}{identifier}.", "Check the name and the tag or digest."
            )
        return manifest

    def image(self, manifest: Manifest) -> Image:
        return Image(manifest, self.blob(manifest.config, limit=4 * LARGEST_MANIFEST))

    def referrers(self, digest: str) -> list[Descriptor] | None:
        """None if the registry lacks the referrers API."""

        def attempt() -> list[Descriptor] | None:
            found: list[Descriptor] = []
            page: str | None = f"/v2/{self.reference.repository}/referrers/{digest}"
            for _ in range(100):
                if page is None:
                    break
                scope, answers = self._scope("pull"), (200, 400, 404, 405, 406)
                with self._transport.request(
                    "GET", page, scope, answers, headers={"Accept": OCI_INDEX}, stream=True
                ) as r:
                    if not r.ok:
                        return None
                    found += Manifest(self._limited(r)).children
                    page = r.links.get("next", {}).get("url")
            return found

        return self._retrying(attempt)

    def blob_size(self, digest: str) -> int | None:
        response = self._retrying(lambda: self._pull("HEAD", f"blobs/{digest}", (200, 404)))
        return int(response.headers.get("Content-Length", 0)) if response.ok else None

    def blob(self, blob: Descriptor, limit: int = LARGEST_DOCUMENT) -> bytes:
        if blob.size > limit:
            raise VeneerError(f"The blob {blob.digest} of {self} is past the limit of {limit >> 20} MiB.")
        return self.read_blob(blob, lambda stream: stream.read())

    def read_blob(self, blob: Descriptor, consume: Callable[[IO[bytes]], T]) -> T:
        """Stream a blob to `consume`, which is called again after a broken download."""

        def attempt() -> T:
            with self._open_blob(blob) as stream:
                result = consume(stream)
                while stream.read(_CHUNK):
                    pass
                return result

        return self._retrying(attempt)

    def put_manifest(self, manifest: Manifest, tag: str | None = None) -> None:
        """Leaves the registry alone if it has this already."""
        identifier = tag or manifest.digest
        if self._is_at(identifier) != manifest.digest:
            headers = {"Content-Type": manifest.media_type}
            self._retrying(
                lambda: self._push("PUT", self._path(f"manifests/{identifier}"), data=manifest.content, headers=headers)
            )

    def put_blob(self, content: bytes) -> None:
        self._put(sha256(content), len(content), lambda: nullcontext(io.BytesIO(content)))

    def put_file(self, blob: Descriptor, path: Path) -> None:
        self._put(blob.digest, blob.size, lambda: path.open("rb"))

    def put_files(self, files: Mapping[str, bytes], tag: str) -> None:
        """Store files, given by media type, under one tag."""
        layers = [Descriptor.of(content, media_type) for media_type, content in files.items()]
        holder = Image.holding(layers)
        for content in (*files.values(), holder.config_content):
            self.put_blob(content)
        self.put_manifest(holder.manifest, tag)

    def copy_blob(self, blob: Descriptor, source: "Repository", local: Path | None = None) -> None:
        """Mount the blob if the registry can, else upload the local copy or stream it across. No disk is used."""
        neighbour = source if source.reference.registry == self.reference.registry else None
        if local and local.exists():
            self._put(blob.digest, blob.size, lambda: local.open("rb"), neighbour)
        else:
            self._put(blob.digest, blob.size, lambda: source._open_blob(blob), neighbour)

    def _put(
        self,
        digest: str,
        size: int,
        opened: Callable[[], AbstractContextManager[IO[bytes]]],
        neighbour: "Repository | None" = None,
    ) -> None:
        def attempt() -> None:
            if self._push("HEAD", self._path(f"blobs/{digest}"), (200, 404)).ok:
                return
            mount = {"mount": digest, "from": neighbour.reference.repository} if neighbour else {}
            also = f" {neighbour._scope('pull')}" if neighbour else ""
            started = self._push("POST", self._path("blobs/uploads/"), also=also, params=mount)
            if started.status_code == 201:
                return
            with opened() as stream:
                body = _Upload(stream, size, f"Uploading {digest[:19]}")
                headers = {"Content-Type": "application/octet-stream"}
                sent = self._push("PATCH", started.headers["Location"], data=body, headers=headers)
            self._push("PUT", sent.headers["Location"], params={"digest": digest})

        self._retrying(attempt)

    @contextmanager
    def _open_blob(self, blob: Descriptor) -> Iterator[IO[bytes]]:
        headers = {"Accept-Encoding": "identity"}
        path = f"blobs/{blob.digest}"
        with self._retrying(lambda: self._pull("GET", path, (200, 404), headers=headers, stream=True)) as response:
            if not response.ok:
                raise Missing(f"{self} lacks the blob {blob.digest}.", "The image cannot be pulled; push it again.")
            yield io.BufferedReader(_Download(response, blob, str(self)), _CHUNK)

    def _is_at(self, identifier: str) -> str | None:
        path, headers = self._path(f"manifests/{identifier}"), {"Accept": ", ".join(MANIFEST_TYPES)}
        # Some registries answer 403 for what they do not have.
        response = self._retrying(lambda: self._push("HEAD", path, (200, 403, 404), headers=headers))
        return response.headers.get("Docker-Content-Digest") if response.ok else None

    def _limited(self, response: requests.Response) -> bytes:
        content = bytearray()
        for chunk in response.iter_content(1 << 16):
            content += chunk
            if len(content) > LARGEST_MANIFEST:
                raise RegistryError(f"{self} serves a manifest past the limit of 4 MiB.")
        return bytes(content)

    def _pull(self, method: str, path: str, accept: Container[int], **options: Any) -> requests.Response:
        return self._transport.request(method, self._path(path), self._scope("pull"), accept, **options)

    def _push(
        self, method: str, url: str, accept: Container[int] = range(200, 300), also: str = "", **options: Any
    ) -> requests.Response:
        return self._transport.request(method, url, self._scope("pull,push") + also, accept, **options)

    def _path(self, path: str) -> str:
        return f"/v2/{self.reference.repository}/{path}"

    def _scope(self, actions: str) -> str:
        return f"repository:{self.reference.repository}:{actions}"

    def _retrying(self, attempt: Callable[[], T]) -> T:
        return retrying(self.reference.registry, attempt)


class _Meter:
    def __init__(self, what: str, size: int) -> None:
        self.done, self._what, self._size, self._shown = 0, what, size, time.monotonic()

    def add(self, count: int) -> None:
        self.done += count
        if time.monotonic() - self._shown > 5:
            self._shown = time.monotonic()
            log.info("%s: %d of %d MB", self._what, self.done // 10**6, self._size // 10**6)


class _Upload:
    """A body of known length, which requests then sends without chunked encoding."""

    def __init__(self, stream: IO[bytes], size: int, what: str) -> None:
        self._stream, self._size, self._meter = stream, size, _Meter(what, size)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        while chunk := self._stream.read(_CHUNK):
            self._meter.add(len(chunk))
            yield chunk


class _Download(io.RawIOBase):
    def __init__(self, response: requests.Response, blob: Descriptor, repository: str) -> None:
        self._response, self._blob, self._repository = response, blob, repository
        self._hash, self._meter = hashlib.sha256(), _Meter(f"Reading {blob.digest[:19]}", blob.size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._response.raw.read(len(buffer))
        self._hash.update(chunk)
        self._meter.add(len(chunk))
        if not chunk and self._meter.done < self._blob.size and "Content-Length" not in self._response.headers:
            raise Transient("a download broke off")
        at_end = not chunk or self._meter.done >= self._blob.size
        if at_end and (f"sha256:{self._hash.hexdigest()}", self._meter.done) != (self._blob.digest, self._blob.size):
            raise Corrupt(self._repository, self._blob.digest)
        buffer[: len(chunk)] = chunk
        return len(chunk)
