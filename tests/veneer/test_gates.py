"""Test results become attestations, and tags wait for them."""

import json
import os
import sys

import pytest
from support import ROOT
from support.programs import call, commit_all, release_tags, tags

pytestmark = pytest.mark.slow


def run_tests(workspace, body="assert True"):
    (workspace.folder / "test_it.py").write_text(f"def test_works():\n    {body}\n")
    call(sys.executable, "-m", "pytest", "test_it.py", "--junitxml=junit.xml", cwd=workspace.folder, status=None)


def record(workspace, name, *more, **options):
    flags = ["--suite", name, "--vllm", "0.30.0", "--output", f"{name}.json"]
    workspace.veneer("results", "junit.xml", *flags, *more, **options)
    return f"--results={name}.json"


def test_the_release_workflows_path(workspace, base, repo):
    commit = commit_all(workspace.folder / "overlay")
    run_tests(workspace)
    (workspace.folder / "nvidia-smi").write_text("#!/bin/sh\necho 'Test GPU'; echo 'Test GPU'\n")
    (workspace.folder / "nvidia-smi").chmod(0o755)
    with_gpus = {"PATH": f"{workspace.folder}:{os.environ['PATH']}"}
    call(
        ROOT / ".venv/bin/uv",
        "build",
        "--wheel",
        "--python",
        sys.executable,
        "-o",
        "dist",
        "overlay",
        cwd=workspace.folder,
    )
    signing = ["--no-tag", "--wheel", next(workspace.folder.glob("dist/*.whl"))]

    ref = workspace.release(base, repo, *signing, record(workspace, "rig", env=with_gpus))["ref"]
    assert ref.endswith(workspace.digest(base))
    assert "no test run of this image on a GPU" in workspace.fails(
        "promote", ref, "--key=cosign.pub", "--require-gpu", status=1
    )
    assert release_tags(repo) == [] and not workspace.lock.exists()

    workspace.release(base, repo, *signing, record(workspace, "gpu", "--image", ref, env=with_gpus))
    promoted = workspace.veneer("promote", ref, "--key=cosign.pub", "--require-tests", "--require-gpu", "--json").stdout
    assert json.loads(promoted)["releases"][0]["tags"] == release_tags(repo) != []
    assert (
        f"gpu: 1 passed on 2 x Test GPU, commit {commit[:12]}" in workspace.veneer("verify", "--key=cosign.pub").stdout
    )
    (report,) = json.loads(workspace.veneer("verify", "--key=cosign.pub", "--json").stdout)["releases"]
    assert [(tests["suite"], tests["passed"]) for tests in report["tests"]] == [
        ("gpu", ["test_it::test_works"]),
        ("rig", ["test_it::test_works"]),
    ]


def test_results_about_something_else_are_refused(workspace, base, repo):
    def refusal(flag):
        return workspace.fails("release", "--base", base, "--repo", repo, "--key=cosign.key", flag, status=1)

    commit = commit_all(workspace.folder / "overlay")
    run_tests(workspace, "assert False")
    assert "1 tests failed" in refusal(record(workspace, "failed", status=1))
    run_tests(workspace)
    assert "from another image" in refusal(record(workspace, "image", "--image", base))
    assert "from vLLM 0.35.0" in refusal(record(workspace, "vllm", "--vllm", "0.35.0"))
    good = record(workspace, "good")
    (workspace.folder / "overlay/my_plugin/more.py").write_text("")
    assert "from another overlay" in refusal(good)
    commit_all(workspace.folder / "overlay")
    assert f"from commit {commit}" in refusal(good)
    assert tags(repo) == tags(f"{repo}-bases") == []


def test_verify_can_demand_tests(released):
    demanded = released.workspace.failed_checks("--require-tests", "--require-gpu")
    assert demanded == {"tests": "missing", "GPU run": "missing"}
