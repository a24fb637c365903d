"""The last step of a release: tags, then the lock."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from veneer.image.provenance import Provenance
from veneer.image.reference import Reference
from veneer.release.config import Config
from veneer.release.lock import is_base_of, locked_release, read_lock_to_update, updating
from veneer.release.verify import Demands, verify
from veneer.tools.cosign import Trust
from veneer.tools.registry import Repository

log = logging.getLogger(__name__)

UNCHANGED = "Tags and lock are as they were."


@dataclass(frozen=True)
class Release:
    reference: Reference
    provenance: Provenance
    tags: Sequence[str] = ()


@contextmanager
def one_at_a_time(repository: Reference) -> Iterator[None]:
    """Not in the cache, so that runs with different caches still wait for each other."""
    name = f"veneer-{os.getuid()}-{hashlib.sha256(repository.name.encode()).hexdigest()[:16]}.lock"
    lock = FileLock(Path(tempfile.gettempdir(), name))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another release to %s", repository.name)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def promote(images: Sequence[Reference], trust: Trust, demands: Demands, config: Config, lock: Path) -> list[Release]:
    """Verify images that were released without tags, then name them."""
    read_lock_to_update(lock)
    verified = []
    for image in images:
        verification = verify(image, trust, demands)
        verification.require(UNCHANGED)
        verified.append(Release(verification.reference, verification.provenances[0]))
    with ExitStack() as stack:
        for name in sorted({image.name for image in images}):
            stack.enter_context(one_at_a_time(Reference.parse(name)))
        return tag_and_lock(verified, trust, config, lock)


def tag_and_lock(verified: Sequence[Release], trust: Trust, config: Config, lock_path: Path) -> list[Release]:
    tagged = [replace(release, tags=release.provenance.tags(release.reference.identifier)) for release in verified]
    for release in tagged:
        repository = Repository(release.reference)
        manifest = repository.manifest(release.reference.identifier)
        for tag in reversed(release.tags):
            log.info("Tagging %s", release.reference.tagged(tag))
            repository.put_manifest(manifest, tag)
    log.info("Writing %s", lock_path)
    with updating(lock_path) as lock:
        for release in tagged:
            built = release.provenance.parameters
            lock.change(built.target, built.vllm, release=locked_release(release.reference, release.provenance, trust))
            target = config.find_target(built.target)
            if target and is_base_of(target, built.base) and not lock.pin(target):
                lock.change(built.target, built.vllm, base=built.base)
    return tagged
