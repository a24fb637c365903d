"""vLLM 0.31.0's real wheel on 0.30.0, against a real pip. Too heavy for every run: `make test-real-preview`."""

import json
import shutil
import sys

import pytest
from support.images import push_base
from support.pip_peer import Prefix, image_contents
from support.programs import call, conda_prefix, tool
from test_preview import names_and_versions

from veneer.tools.wheels import vllm_sources


@pytest.mark.parametrize("kind", ["stand-in", "installed by pip"])
def test_the_real_wheel_gives_the_files_of_a_pip_install(workspace, repo, tmp_path, kind):
    prefix = Prefix(tmp_path / "venv", conda_prefix("python-3.12") / "bin/python")
    if kind == "stand-in":
        base = workspace.veneer("stand-in", "--vllm", "0.30.0", "--repo", f"{repo}-base").stdout.strip()
        shutil.copytree(vllm_sources("0.30.0"), prefix.site, dirs_exist_ok=True)
    else:
        prefix.pip("install", "--no-deps", "vllm==0.30.0")
        base = push_base(f"{repo}-base", prefix.layers())
    with (workspace.folder / "veneer.toml").open("a") as config:
        config.write(f'[[target]]\nvllm = "0.30.0"\nbase = "{base}"\n')
    assert (
        "oss-harmony>=0.0.11, for vllm"
        in workspace.veneer("bump", "0.31.0", "--wheel", "vllm==0.31.0", status=1).stdout
    )
    workspace.veneer("bump", "0.31.0", "--wheel", "oss-harmony==0.0.11")
    workspace.veneer("release", "--target", "0.31.0", "--repo", repo, "--key", "cosign.key")
    ref = workspace.locked()["0.31.0"]["release"]["ref"]

    prefix.pip("install", "--no-deps", "--no-compile", "vllm==0.31.0", "oss-harmony==0.0.11", umask=0o022)
    ours, pips = image_contents(ref, prefix, less="my_plugin"), prefix.contents()
    assert {name: (ours.get(name), pips.get(name)) for name in {*ours, *pips} if ours.get(name) != pips.get(name)} == {}
    sbom = json.loads(workspace.veneer("sbom", ref, "--key", "cosign.pub").stdout)
    scanned = json.loads(tool("syft", "scan", f"registry:{ref}", "--output", "spdx-json").stdout)
    assert names_and_versions(sbom) == names_and_versions(scanned)
    pip = call(sys.executable, "-m", "pip", "--version").stdout.split()[1]
    print(f"{kind}: {len(pips)} paths equal those of pip {pip}, and {len(names_and_versions(sbom))} packages syft's")
