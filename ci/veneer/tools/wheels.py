"""vLLM's published wheels, read by range requests: compiled kernels are nine tenths of one, and are never fetched."""

import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import requests
from packaging.version import InvalidVersion, Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, NoSuchProjectError, PyPISimple
from remotezip import RangeNotSupported, RemoteFetcher, RemoteIOError, RemoteZip

from veneer.errors import VeneerError
from veneer.tools.cache import cache_dir, filled_once

_COMPILED = re.compile(r"\.(so[.\d]*|cubin|a)$")
_LARGEST_SOURCE = 2 << 20
TIMEOUT = 180
_CURE = "Check the network, or name another package index in PIP_INDEX_URL."


def vllm_sources(version: str) -> Path:
    """A folder laid out like site-packages, with the wheel's `vllm/` and dist-info less its compiled files."""
    try:
        release = Version(version)
    except InvalidVersion as error:
        raise VeneerError(f"'{version}' is not a vLLM version.", "Write it like 0.35.0.") from error
    return filled_once(cache_dir("wheels") / f"vllm-{release}", lambda folder: _download(release, folder))


def _download(release: Version, folder: Path) -> None:
    try:
        url = _wheel_url(release)
        with requests.Session() as session, RemoteZip(url, session=session, timeout=TIMEOUT) as remote:
            _extract_sources(remote, RemoteFetcher(url, session, timeout=TIMEOUT), folder)
    except (requests.RequestException, RemoteIOError, RangeNotSupported) as error:
        raise VeneerError(f"Could not read the wheel of vLLM {release}: {error}", _CURE) from error


def vllm_releases() -> list[Version]:
    """The final releases that have a wheel and are not withdrawn."""
    return sorted(version for version, wheel in _wheels().items() if not (version.is_prerelease or wheel.is_yanked))


def index_files(project: str) -> list[DistributionPackage]:
    try:
        with PyPISimple(os.environ.get("PIP_INDEX_URL", PYPI_SIMPLE_ENDPOINT)) as index:
            return index.get_project_page(project, timeout=TIMEOUT).packages
    except NoSuchProjectError:
        return []
    except requests.RequestException as error:
        cause = re.sub(r"(?<=://)[^/\s]*@", "", str(error))  # the index's address can hold a password
        raise VeneerError(f"Could not list the wheels of {project}: {cause}", _CURE) from error


def _wheels() -> dict[Version, DistributionPackage]:
    packages = index_files("vllm")
    if not packages:
        raise VeneerError("The package index does not have vLLM.", _CURE)
    return {Version(p.version): p for p in packages if p.version and p.filename.endswith("x86_64.whl")}


def _wheel_url(release: Version) -> str:
    wheels = _wheels()
    if release not in wheels:
        newest = ", ".join(str(version) for version in sorted(wheels)[-5:])
        raise VeneerError(f"The package index has no wheel of vLLM {release}.", f"The newest are {newest}.")
    return wheels[release].url


def _extract_sources(remote: zipfile.ZipFile, fetcher: RemoteFetcher, folder: Path) -> None:
    """Fetch each run of neighbouring sources in one request, into a sparse copy of the wheel."""
    members = sorted(remote.infolist(), key=lambda member: member.header_offset)
    sparse = folder / "sparse.whl"
    with sparse.open("wb") as file:
        for first, last in _source_ranges(members, remote.start_dir):
            file.seek(first)
            file.write(fetcher.fetch((first, last)).read())
        file.seek(remote.start_dir)
        file.write(fetcher.fetch((remote.start_dir, None)).read())
    with zipfile.ZipFile(sparse) as wheel:
        wheel.extractall(folder, [member.filename for member in members if _is_source(member)])
    sparse.unlink()


def _source_ranges(members: list[zipfile.ZipInfo], end: int) -> Iterator[tuple[int, int]]:
    first = 0
    for member, following in zip(members, [*(m.header_offset for m in members[1:]), end], strict=True):
        if not _is_source(member) and member.compress_size > 1 << 18:
            if first < member.header_offset:
                yield first, member.header_offset - 1
            first = following
    if first < end:
        yield first, end - 1


def _is_source(member: zipfile.ZipInfo) -> bool:
    name = member.filename
    return name.endswith(".py") or not (_COMPILED.search(name) or member.file_size > _LARGEST_SOURCE)
