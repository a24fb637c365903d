import os
import re

import pytest
import yaml
from support import ROOT
from support.programs import call, commit_all, conda_prefix, git

FILES = sorted(ROOT.glob(".github/workflows/*.yml"))
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in FILES}
RELEASE = WORKFLOWS["release"]["jobs"]


@pytest.mark.slow
def test_the_linters_find_nothing():
    programs = conda_prefix("workflow-linters") / "bin"
    call(programs / "actionlint", "-shellcheck", programs / "shellcheck", *FILES, cwd=ROOT)
    call(programs / "zizmor", "--offline", *FILES, cwd=ROOT)
    call(programs / "shellcheck", ROOT / ".ci/run", *ROOT.glob("scripts/*.sh"))


def test_every_step_is_a_pinned_action_or_a_make_target_that_exists():
    steps = [
        step for workflow in WORKFLOWS.values() for job in workflow["jobs"].values() for step in job.get("steps", [])
    ]
    assert all(re.fullmatch(r"actions/[\w-]+@[0-9a-f]{40}", step["uses"]) for step in steps if "uses" in step)
    commands = {step["run"] for step in steps if "run" in step and "scripts/targets.py" not in step["run"]}
    assert all(command.startswith("make ") for command in commands)
    call("make", "--dry-run", *(target for command in commands for target in command.split()[1:]), cwd=ROOT)
    assert not any(re.search(r"\b0\.\d+\.\d+", path.read_text()) for path in FILES)


def test_only_the_signing_job_gets_an_identity_and_it_runs_nothing_of_the_overlay():
    assert all(workflow["permissions"] == {} for workflow in WORKFLOWS.values())
    signers = [job for w in WORKFLOWS.values() for job in w["jobs"].values() if "id-token" in job["permissions"]]
    assert signers == [RELEASE["sign"], RELEASE["sign-again"]] and signers[0]["steps"] is signers[1]["steps"]
    assert [step["run"] for step in signers[0]["steps"] if "run" in step] == [
        "make workflow-login",
        "make workflow-sign",
    ]
    planned = call("make", "--dry-run", "--always-make", "workflow-sign", cwd=ROOT).stdout
    assert "--handover" in planned and "overlay" not in planned and "pytest" not in planned


def test_pull_requests_can_neither_push_nor_reach_the_gpu_runner():
    assert "pull_request" not in str(WORKFLOWS["release"][True])
    for name in ("ci", "tests"):
        for job in WORKFLOWS[name]["jobs"].values():
            assert job["permissions"] == {"contents": "read"} and job.get("runs-on", "ubuntu-").startswith("ubuntu-")


@pytest.mark.parametrize("starts_ci", ["true", "false"])
def test_a_changed_lock_becomes_one_pull_request_with_ci(tmp_path, starts_ci):
    work, origin, calls = tmp_path / "work", tmp_path / "origin", tmp_path / "calls"
    work.mkdir()
    (tmp_path / "gh").write_text(f'#!/bin/sh\necho "$1 $2" >> {calls}\n')
    (tmp_path / "gh").chmod(0o755)
    for name in ("stage2.lock.cue", "stage2.lock.schema.cue"):
        (work / name).write_text("old")
    commit_all(work)
    git(tmp_path, "init", "--quiet", "--bare", origin)
    git(work, "remote", "add", "origin", origin)
    options = {"cwd": work, "env": {"PATH": f"{tmp_path}:{os.environ['PATH']}", "STARTS_CI": starts_ci}}
    call(ROOT / "scripts/propose_lock.sh", **options)
    assert not calls.exists()

    (work / "stage2.lock.cue").write_text("new")
    call(ROOT / "scripts/propose_lock.sh", **options)
    assert git(origin, "show", "release/lock:stage2.lock.cue") == "new"
    assert calls.read_text().splitlines() == ["pr list", "pr create", *["workflow run"] * (starts_ci == "false")]
