"""One vLLM release as a bump sees it: through its image, or through its wheel alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from veneer.image.layer_reader import BaseFiles
from veneer.image.manifest import DEFAULT_PLATFORM, sha256
from veneer.image.overlay import NEW_FILE
from veneer.image.reference import Reference
from veneer.image.stand_in import toolchain
from veneer.release.bases import learn, read_file, resolve
from veneer.release.build import Footing, check_release
from veneer.release.config import Target
from veneer.release.records import RecordStore
from veneer.tools.wheels import vllm_sources


def read_base(target: Target, reference: Reference, store: RecordStore | None) -> Footing:
    """All of the target's platforms must exist, and one is read."""
    bases = resolve(reference, target.platforms)
    base = next((base for base in bases if base.image.platform == DEFAULT_PLATFORM), bases[0])
    return Footing(base, learn(base, store, scan=False, inventory=True))


@dataclass(frozen=True)
class Upstream:
    release: str
    image: Footing | None = None

    @classmethod
    def of(cls, target: Target, image: Footing) -> Self:
        check_release(image, target)
        return cls(target.vllm, image)

    @property
    def python(self) -> str:
        """Without the image, that of the nearest official one that veneer knows."""
        return self.image.record.facts.python_version if self.image else toolchain(self.release)[0]

    def sources(self) -> Path:
        return self.image.record.sources() if self.image else vllm_sources(self.release)

    def digest(self, path: str) -> str | None:
        """Of a file in site-packages, as `[tool.veneer.replaces]` writes it. None if that cannot be told."""
        if self.image:
            record = self.image.record
            node = record.tree.find(f"{record.facts.site_packages}/{path}")
            return node.digest or None if node else NEW_FILE
        if (file := self.sources() / path).is_file():
            return sha256(file.read_bytes())
        return NEW_FILE if path.startswith("vllm/") and path.endswith(".py") else None

    def read(self, path: str) -> bytes:
        """A file that has a digest."""
        file = self.sources() / path
        if self.image is None or file.is_file():
            return file.read_bytes()
        record, wheels = self.image.record, self.image.wheels
        real = record.tree.resolve(f"{record.facts.site_packages}/{path}")
        if wheels is None or real not in wheels.lost:
            return read_file(self.image.base, real)
        files = BaseFiles(also_kept=real)
        with wheels.layer.path.open("rb") as blob:
            files.add_layer(wheels.layer.descriptor, blob)
        return files.read(real)
