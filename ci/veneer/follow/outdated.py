"""What upstream has that the project does not: a newer release, and base tags that have moved."""

from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

from veneer.follow.targets import Wish, plan_steps, require_targets
from veneer.image.reference import Reference
from veneer.release.config import Config
from veneer.release.lock import Lock
from veneer.tools.registry import Repository
from veneer.tools.wheels import vllm_releases


@dataclass(frozen=True)
class News:
    kind: Literal["moved", "gone", "release", "no image"]
    vllm: str
    target: str
    base: str

    @property
    def can_bump(self) -> bool:
        return self.kind in ("moved", "release")


def outdated(config: Config, lock: Lock) -> list[News]:
    """Of the newer releases, the newest that has its images, and those after it. No layer is read."""
    require_targets(config)
    news, followed = [], [target for target in config.targets if not target.wheels]
    for target in followed:
        pin = lock.pin(target)
        if pin and not target.base_reference.digest and (now := _digest(target.base_reference)) != pin.digest:
            news.append(News("moved" if now else "gone", target.vllm, target.name, str(target.base_reference)))
    newest = max(Version(target.vllm) for target in followed or config.targets)
    for release in sorted((release for release in vllm_releases() if release > newest), reverse=True):
        targets = [step.target for step in plan_steps(config, Wish(str(release)))]
        lacking = [target for target in targets if not _digest(target.base_reference)]
        news += [
            News("no image" if lacking else "release", target.vllm, target.name, str(target.base_reference))
            for target in lacking or targets
        ]
        if not lacking:
            break
    return news


def _digest(reference: Reference) -> str | None:
    manifest = Repository(reference).find_manifest(reference.identifier)
    return manifest.digest if manifest else None
