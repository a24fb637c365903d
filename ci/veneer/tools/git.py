"""git: which commit a folder is at, which of its files count, and merging three versions of a file."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from veneer.image.provenance import Source
from veneer.tools.cache import scratch
from veneer.tools.process import ProgramFailed, run


def project_files(project: Path) -> list[str] | None:
    """Tracked and new files, less ignored ones. None unless git tracks the project."""
    if not _git(project, "ls-files", "pyproject.toml"):
        return None
    return _git(project, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]


def source_of(project: Path) -> Source:
    commit = _git(project, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    if not commit or not _git(project, "ls-files", "--cached", "--others", "--exclude-standard", "pyproject.toml"):
        return Source()
    return Source(
        commit=commit,
        repository=public_url(_git(project, "remote", "get-url", "origin").strip()),
        uncommitted_changes=bool(_git(project, "status", "--porcelain", "--untracked-files=all", ".")),
    )


def public_url(remote: str) -> str | None:
    """A remote's address without credentials. A path of this machine is of no use to others."""
    url = re.fullmatch(r"(https?|ssh|git)://(?:[^/]*@)?([^?#]+).*", remote)
    short = re.fullmatch(r"[\w.-]+@([\w.-]+):(.+)", remote)
    return f"{url[1]}://{url[2]}" if url else f"ssh://{short[1]}/{short[2]}" if short else None


def merge(sides: Sequence[tuple[str, bytes]], *, favour_ours: bool = False) -> bytes:
    """Merge the labelled contents: ours, their common ancestor, and theirs. Conflicts get markers."""
    with scratch() as folder:
        files = [folder / str(number) for number in range(len(sides))]
        for file, (_, content) in zip(files, sides, strict=True):
            file.write_bytes(content)
        labels = [word for label, _ in sides for word in ("-L", label)]
        try:
            run(["git", "merge-file", "--ours" if favour_ours else "--diff3", *labels, *files], cwd=folder)
        except ProgramFailed as failure:
            if not 0 < failure.status < 128:  # else it is the number of conflicts
                raise
        return files[0].read_bytes()


def _git(folder: Path, *arguments: str) -> str:
    """Empty where there is no git, no repository or no answer."""
    try:
        return run(["git", "--no-optional-locks", *arguments], cwd=folder).decode() if shutil.which("git") else ""
    except ProgramFailed:
        return ""
