"""Layers written byte for byte the same on every machine."""

import io
import tarfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import deflate

from veneer.image.manifest import DOCKER_LAYER, DOCKER_MANIFEST, OCI_LAYER, Descriptor, Image, sha256

Kind = Literal["file", "dir", "link"]

_TAR_TYPES = {"file": tarfile.REGTYPE, "dir": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}


@dataclass(frozen=True)
class Entry:
    path: str
    kind: Kind = "file"
    content: bytes = b""
    mode: int = 0o644
    uid: int = 0
    gid: int = 0
    target: str = ""


@dataclass(frozen=True)
class Layer:
    compressed: bytes
    diff_id: str

    @classmethod
    def of_tar(cls, archive: bytes) -> Self:
        # libdeflate, at a pinned version: zlib and zlib-ng give different bytes, and Python may link either.
        return cls(bytes(deflate.gzip_compress(archive, 6)), sha256(archive))

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        archive = io.BytesIO()
        for entry in sorted(entries, key=lambda entry: entry.path.split("/")):
            archive.write(_header(entry) + entry.content + bytes(-len(entry.content) % tarfile.BLOCKSIZE))
        return cls.of_tar(archive.getvalue() + bytes(2 * tarfile.BLOCKSIZE))

    def descriptor(self, media_type: str = OCI_LAYER) -> Descriptor:
        return Descriptor.of(self.compressed, media_type)


def parent_folders(entries: Iterable[Entry]) -> set[str]:
    return {entry.path[:end] for entry in entries for end, char in enumerate(entry.path) if char == "/" and end}


def _header(entry: Entry) -> bytes:
    info = tarfile.TarInfo(entry.path.lstrip("/"))
    info.type, info.size, info.linkname = _TAR_TYPES[entry.kind], len(entry.content), entry.target
    info.mode, info.uid, info.gid = entry.mode, entry.uid, entry.gid
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8")


def append_layer(
    base: Image, layer: Layer, *, env: Mapping[str, str], labels: Mapping[str, str], annotations: Mapping[str, str]
) -> Image:
    """The base with one more layer, in the base's family of media types. `labels` replace the base's."""
    config: dict[str, Any] = base.config | {
        "config": base.settings | {"Env": [f"{k}={v}" for k, v in {**base.env, **env}.items()], "Labels": dict(labels)},
        "rootfs": {"type": "layers", "diff_ids": [*base.config["rootfs"]["diff_ids"], layer.diff_id]},
    }
    if config.get("history"):
        config["history"] = [*config["history"], {"created": "1970-01-01T00:00:00Z", "created_by": "veneer release"}]
    family = base.manifest.media_type
    layers = [*base.manifest.layers, layer.descriptor(DOCKER_LAYER if family == DOCKER_MANIFEST else OCI_LAYER)]
    return Image.of(family, base.manifest.config.mediaType, config, layers, annotations=dict(annotations))
