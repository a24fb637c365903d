"""A project with one released target, and a registry with tiny bases of several releases."""

import tomllib
from dataclasses import dataclass

from support.images import SETTINGS, digest_of, distribution, push_base, system_layer
from support.programs import tool
from support.workspace import Workspace, write_overlay

SAMPLER = "".join(f"def step_{number}():\n    return {number}\n\n\n" for number in range(5))
OURS = SAMPLER.replace("return 0", "return 'ours'")
CONFIG = """\
# What we build.
[overlay]
path = "overlay"  # beside this file

# The one in production.
[[target]]
vllm = "0.30.0"  # since spring
base = "{repo}:v0.30.0"

# Whom we trust.
[trust]
key = "cosign.pub"
"""


def publish(repo, version, files=None, *, system=None, more=None, settings=SETTINGS, tag=None, **options):
    """Push a base as REPO:vVERSION, and return its digest."""
    files = {"vllm/sampler.py": SAMPLER} | (files or {})
    packages = distribution("vllm", version, files={p: text.encode() for p, text in files.items() if text is not None})
    ref = push_base(repo, [system or system_layer(), packages | (more or {})], settings=settings, **options)
    tool("crane", "tag", ref, tag or f"v{version}")
    return ref.split("@")[1]


@dataclass
class Followed:
    workspace: Workspace
    repo: str

    @classmethod
    def create(cls, workspace, repo, **base):
        (workspace.folder / "veneer.toml").write_text(CONFIG.format(repo=repo))
        write_overlay(workspace.folder / "overlay", dependencies=["vllm>=0.30,<0.31"])
        publish(repo, "0.30.0", **base)
        return cls(workspace, repo)

    def __truediv__(self, path):
        return self.workspace.folder / path

    def replace(self, path="vllm/sampler.py", original=SAMPLER, ours=OURS):
        more = f'\n[tool.veneer.replaces]\n"{path}" = "{digest_of(original.encode())}"  # keep me\n'
        write_overlay(self / "overlay", ["vllm>=0.30,<0.31"], more=more, files={f"replace/{path}": ours})

    def append(self, text):
        with (self / "veneer.toml").open("a") as config:
            config.write(text)

    def bump(self, *arguments, **options):
        return self.workspace.veneer("bump", *arguments, **options).stdout

    def toml(self, path="veneer.toml"):
        return tomllib.loads((self / path).read_text("utf-8-sig"))

    def files(self):
        paths = (path for path in self.workspace.folder.rglob("*") if ".cache-" not in str(path))
        return {path: path.read_bytes() for path in paths if path.is_file()}
