"""The local cache, and writes that are whole or absent."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def cache_dir(*parts: str) -> Path:
    folder = Path(os.environ.get("VENEER_CACHE_DIR") or user_cache_path("veneer"), *parts).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def filled_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return `folder`, first calling `fill` on an empty stand-by folder if it does not exist yet."""
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def write_atomically(path: Path, content: bytes) -> None:
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
