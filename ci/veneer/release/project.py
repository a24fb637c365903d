"""From an overlay's folder to the overlay as a value."""

import codecs
import json
import logging
import os
import re
import shutil
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from veneer.errors import CheckFailed, VeneerError
from veneer.image.documents import parse_toml, validate
from veneer.image.manifest import canonical, sha256
from veneer.image.overlay import LARGEST_OVERLAY, Overlay, OverlaySettings, read_wheel
from veneer.image.provenance import Source
from veneer.release.config import Config
from veneer.tools import git, uv
from veneer.tools.cache import read_document, scratch

log = logging.getLogger(__name__)

REPLACE = "replace/"

_PACKAGE = Path(__file__).parents[1]
_BUNDLED = _PACKAGE / "default_overlay"
_LITTER = ("__pycache__", ".egg-info", ".pyc", ".DS_Store", "~")
_TOP_LITTER = ("build", "dist", "venv")


@dataclass(frozen=True)
class Project:
    folder: Path
    overlay: Overlay
    source: Source
    written_for: str | None
    files_digest: str
    wheel_name: str
    wheel: bytes


def load_project(config: Config, folder: Path | None = None, wheel: Path | None = None) -> Project:
    """The overlay in `folder`, else the configured one, else ours. With a ready `wheel`, none of its code is run."""
    configured = overlay_folder(config)
    folder = folder or configured
    settings, file, paths = read_settings(folder), folder / "pyproject.toml", project_files(folder)
    replacements = {
        path.removeprefix(REPLACE): (folder / path).read_bytes() for path in paths if path.startswith(REPLACE)
    }
    with scratch() as work:
        if wheel is None:
            requirements = (
                parse_toml(read_document(file), str(file)).get("build-system", {}).get("requires", ["setuptools"])
            )
            if not (folder / uv.BUILD_PINS).exists() and any("==" not in text for text in requirements):
                log.warning("%s does not pin its build backend with ==, so a new one can change the digest", file)
            wheel = _build(folder, [path for path in paths if not path.startswith(REPLACE)], work)
        content = wheel.read_bytes()
    overlay = Overlay(read_wheel(wheel.name, content), replacements, settings)
    source = _installed_source() if folder == _BUNDLED else git.source_of(folder)
    written_for = config.overlay.written_for if folder.resolve() == configured.resolve() else None
    files_digest = sha256(canonical({path: sha256((folder / path).read_bytes()) for path in paths}))
    return Project(folder, overlay, source, written_for, files_digest, wheel.name, content)


def overlay_folder(config: Config) -> Path:
    if config.overlay.path:
        return config.folder / config.overlay.path
    return _BUNDLED if _BUNDLED.exists() else _PACKAGE.parents[1] / "overlay"


def read_settings(folder: Path) -> OverlaySettings:
    """The overlay's `[tool.veneer]`, checked against its replace/ folder."""
    file = folder / "pyproject.toml"
    if not file.is_file():
        raise VeneerError(f"The overlay {folder} has no pyproject.toml.", "Name the folder of a Python project.")
    declared = parse_toml(read_document(file), str(file))
    settings = validate(OverlaySettings, declared.get("tool", {}).get("veneer", {}), f"{file} [tool.veneer]")
    paths = [path.removeprefix(REPLACE) for path in project_files(folder) if path.startswith(REPLACE)]
    _check_replacements(paths, settings, file)
    return settings


def project_files(folder: Path) -> list[str]:
    listed = git.project_files(folder)
    if listed is None:
        listed = []
        for root, folders, names in os.walk(folder):
            if Path(root) == folder:
                folders[:] = [name for name in folders if not name.startswith(".") and name not in _TOP_LITTER]
            links = [name for name in folders if Path(root, name).is_symlink()]
            listed += [Path(root, name).relative_to(folder).as_posix() for name in names + links]
    # A listed folder is a link or a submodule.
    inner = [file.relative_to(folder).as_posix() for path in listed for file in (folder / path).glob("**/*")]
    paths = sorted(
        path
        for path in {*listed, *inner}
        if (folder / path).is_file() and not any(part.endswith(_LITTER) for part in path.split("/"))
    )
    if sum((folder / path).stat().st_size for path in paths) > LARGEST_OVERLAY:
        raise VeneerError(f"The overlay {folder} is past the limit of 64 MiB.", "Keep data out of its folder.")
    return paths


def _check_replacements(replacements: list[str], settings: OverlaySettings, file: Path) -> None:
    for path in settings.replaces.keys() - set(replacements):
        raise VeneerError(
            f"{file} lists {path} under [tool.veneer.replaces], but there is no {REPLACE}{path}.",
            "Add the file, or remove the line.",
        )
    for path in replacements:
        if ".dist-info/" in path:
            raise VeneerError(f"{REPLACE}{path} is a package's metadata, and the SBOM would be wrong.", "Remove it.")
        replacement = file.parent / REPLACE / path
        if re.search(rb"^(<{7} overlay|(\|{7}|>{7}) vLLM \S+)\r?$", replacement.read_bytes(), re.M):
            raise CheckFailed(f"{replacement} still has a conflict from `veneer bump`.", "Resolve it, markers and all.")


def _build(folder: Path, paths: list[str], work: Path) -> Path:
    """Builds from a copy: backends litter the project, and then pack their own stale output."""
    log.info("Building the overlay's wheel")
    for path in paths:
        (work / "project" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / path, work / "project" / path)
    declared = work / "project/pyproject.toml"
    declared.write_bytes(declared.read_bytes().removeprefix(codecs.BOM_UTF8))  # backends refuse one
    return uv.build_wheel(work / "project", work / "wheel")


def _installed_source() -> Source:
    origin = json.loads(metadata.distribution("veneer").read_text("direct_url.json") or "{}")
    return Source(commit=origin.get("vcs_info", {}).get("commit_id"), repository=git.public_url(origin.get("url", "")))
