"""git: which commit a folder is at, and which of its files count."""

import re
import shutil
from pathlib import Path

from veneer.image.provenance import Source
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


def _git(folder: Path, *arguments: str) -> str:
    """Empty where there is no git, no repository or no answer."""
    try:
        return run(["git", "--no-optional-locks", *arguments], cwd=folder).decode() if shutil.which("git") else ""
    except ProgramFailed:
        return ""
