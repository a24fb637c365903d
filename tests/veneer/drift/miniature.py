"""Two tiny releases of a made-up vLLM, and an overlay between them."""

import re
import shutil
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from veneer.drift import check


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return folder


@dataclass
class Miniature:
    folder: Path

    def release(self, version, files, requires=()):
        """A text stands for vllm/core.py."""
        files = {"core.py": files} if isinstance(files, str) else files
        metadata = [f"Version: {version}", *(f"Requires-Dist: {text}" for text in requires)]
        write(self.folder / version, {f"vllm-{version}.dist-info/METADATA": "\n".join(metadata)})
        write(self.folder / version / "vllm", {"__init__.py": "__version__ = __version_tuple__ = None", **files})
        return self.folder / version

    def overlay(self, files):
        shutil.rmtree(self.folder / "overlay", ignore_errors=True)
        return write(self.folder / "overlay", {"plugin.py": files} if isinstance(files, str) else files)

    def check(self, before, after, overlay):
        return check(self.overlay(overlay), self.release("1.0.0", before), self.release("2.0.0", after))


def split(upstream):
    """Two releases from one text, in which <<old||new>> marks what differs."""
    if isinstance(upstream, dict):
        pairs = {name: split(text) for name, text in upstream.items()}
        return tuple({name: pair[side] for name, pair in pairs.items() if pair[side]} for side in (0, 1))
    return tuple(re.sub(r"<<(.*?)\|\|(.*?)>>", side, textwrap.dedent(upstream), flags=re.S) for side in (r"\1", r"\2"))


def rows(upstream, prelude, **overlays):
    """Test parameters. A line that ends in `# kind` must have a finding of that kind, and no other line any."""
    return [pytest.param(upstream, f"{prelude}\n{textwrap.dedent(text)}", id=name) for name, text in overlays.items()]


def assert_as_marked(miniature, upstream, overlay):
    overlay = overlay.lstrip("\n")
    marks = [re.search(r"# ([a-z-]+)$", line) for line in overlay.splitlines()]
    report = miniature.check(*split(upstream), overlay)
    expected = [(at, mark[1]) for at, mark in enumerate(marks, 1) if mark]
    assert [(finding.line, finding.kind) for finding in report.findings] == expected, report.findings
    return report
