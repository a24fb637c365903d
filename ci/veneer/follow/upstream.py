"""One vLLM release as a bump sees it: through its image, or through its wheel alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from veneer.errors import CheckFailed
from veneer.image.manifest import DEFAULT_PLATFORM, sha256
from veneer.image.overlay import NEW_FILE
from veneer.image.reference import Reference
from veneer.image.stand_in import toolchain
from veneer.release.bases import Base, learn, read_file, resolve
from veneer.release.config import Target
from veneer.release.records import BaseRecord, RecordStore
from veneer.tools.wheels import vllm_sources


@dataclass(frozen=True)
class Upstream:
    release: str
    image: tuple[Base, BaseRecord] | None = None

    @classmethod
    def of_image(cls, target: Target, reference: Reference, store: RecordStore | None) -> Self:
        """All of the target's platforms must exist, and one is read."""
        bases = resolve(reference, target.platforms)
        base = next((base for base in bases if base.image.platform == DEFAULT_PLATFORM), bases[0])
        record = learn(base, store, scan=False, inventory=True)
        if record.facts.release != target.vllm:
            raise CheckFailed(
                f"The base {base} has vLLM {record.facts.vllm}, but the target is {target.vllm}.",
                "Name the base of that release with --base.",
            )
        return cls(target.vllm, (base, record))

    @property
    def python(self) -> str:
        """Without the image, that of the nearest official one that veneer knows."""
        return self.image[1].facts.python_version if self.image else toolchain(self.release)[0]

    def sources(self) -> Path:
        return self.image[1].sources() if self.image else vllm_sources(self.release)

    def digest(self, path: str) -> str | None:
        """Of a file in site-packages, as `[tool.veneer.replaces]` writes it. None if that cannot be told."""
        if self.image:
            record = self.image[1]
            node = record.tree.find(f"{record.facts.site_packages}/{path}")
            return node.digest or None if node else NEW_FILE
        if (file := self.sources() / path).is_file():
            return sha256(file.read_bytes())
        return NEW_FILE if path.startswith("vllm/") and path.endswith(".py") else None

    def read(self, path: str) -> bytes:
        """A file that has a digest."""
        file = self.sources() / path
        if self.image and not file.is_file():
            base, record = self.image
            return read_file(base, record.tree.resolve(f"{record.facts.site_packages}/{path}"))
        return file.read_bytes()
