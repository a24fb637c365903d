"""The Kyverno policy, judged by the Kyverno CLI against a real release in a loopback registry."""

import json
import re

import pytest
import yaml
from rendering import REPO, locked, only, plain_pod, refusal, render, write_lock
from support.programs import call, conda_prefix, tool
from support.workspace import new_repo

WORKFLOW = "https://github.com/team/veneer/.github/workflows/release.yml@refs/heads/main"
ISSUER = "https://token.actions.githubusercontent.com"


def judge(folder, policy, *resources):
    """The exit status, and {resource: the rules that refused it} for those that any rule looked at."""
    (folder / "policy.yaml").write_text(policy)
    (folder / "resources.yaml").write_text(yaml.safe_dump_all(resources))
    arguments = ["policy.yaml", "--resource=resources.yaml", "--policy-report", "--output-format=json"]
    program = conda_prefix("kyverno") / "bin/kyverno"
    done = call(program, "apply", *arguments, cwd=folder, env={"HOME": folder}, status=None)
    reports = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert reports, done
    refused = {}
    for result in (result for report in reports for result in report["results"]):
        assert result["result"] != "error", result
        if result["result"] != "skip":
            rules = refused.setdefault(result["resources"][0]["name"], set())
            rules |= {result.get("rule", result["policy"])} if result["result"] == "fail" else set()
    return done.returncode, refused


def signatures(released, key, *more):
    return render("policy", released.workspace.lock, "--key", key / "cosign.pub", "--only", "signatures", *more)


@pytest.mark.slow
def test_both_policies_admit_the_rendered_server(released, keys, tmp_path):
    lock = released.workspace.lock
    server = only("StatefulSet", render("kubernetes", lock))
    policy = render("policy", lock, "--key", keys / "cosign.pub")
    assert judge(tmp_path, policy, server, plain_pod(released.ref)) == (0, {"qwen": set(), "plain": set()})


@pytest.mark.slow
def test_a_release_of_another_signer_is_refused(released, other_keys, tmp_path):
    assert judge(tmp_path, signatures(released, other_keys), plain_pod(released.ref)) == (1, {"plain": {"signed"}})


@pytest.mark.slow
def test_a_mirror_is_admitted_and_what_is_unsigned_in_it_is_refused(released, keys, registry, tmp_path):
    mirror = new_repo(registry)
    released.workspace.veneer("mirror", released.ref, mirror)
    unsigned = f"{mirror}@{released.base.split('@')[1]}"
    tool("crane", "copy", released.base, unsigned)
    attested = tool("crane", "mutate", unsigned, "--label=only=attested", "--tag", f"{mirror}:attested").stdout.strip()
    (tmp_path / "predicate.json").write_text("{}")
    offline = ("--yes", "--new-bundle-format=false", "--use-signing-config=false", "--tlog-upload=false")
    tool("cosign", "attest", *offline, "--key", keys / "cosign.key", "--predicate=predicate.json", attested)
    pods = [
        plain_pod(f"{mirror}@{released.digest}", "mirrored"),
        plain_pod(unsigned, "unsigned"),
        plain_pod(attested, "only-attested"),
        plain_pod(released.ref, "unsigned-init", init=unsigned),
        plain_pod(f"{mirror}:{released.tags[0]}", "by-tag"),
    ]
    refused = {pod["metadata"]["name"]: {"signed"} for pod in pods} | {"mirrored": set()}
    assert judge(tmp_path, signatures(released, keys, "--mirror", mirror), *pods) == (1, refused)


@pytest.mark.slow
def test_a_guarded_pod_runs_only_releases_and_the_named_sidecars(released, keys, registry, tmp_path):
    sidecar = f"{registry}/mesh/proxy"
    swapped = only("StatefulSet", render("kubernetes", released.workspace.lock).replace(released.ref, released.base))
    resources = [
        swapped,
        plain_pod(released.base, "unguarded"),
        plain_pod(released.base, "stock", namespace="gonka"),
        plain_pod(f"{released.repo}-tools@{released.digest}", "similar-name", namespace="gonka"),
        plain_pod(released.ref, "stock-init", namespace="gonka", init=released.base),
        plain_pod(released.ref, "with-sidecar", namespace="gonka", init=f"{sidecar}:1"),
    ]
    policy = signatures(released, keys, "--namespace", "gonka", "--sidecar", sidecar)
    refused = {name: {"releases-only"} for name in ("stock", "similar-name", "stock-init")}
    expected = refused | {"qwen": {"autogen-releases-only"}, "with-sidecar": set()}
    assert judge(tmp_path, policy, *resources) == (1, expected)


@pytest.mark.slow
def test_kyverno_loads_a_keyless_policy_for_a_private_registry(registry, tmp_path):
    """The Pod names no release: verifying one would call Sigstore's services."""
    lock = write_lock(tmp_path, locked("0.35.0", image=new_repo(registry)))
    trust = ("--identity", WORKFLOW, "--issuer", ISSUER)
    policy = render("policy", lock, *trust, "--pull-secret", "pull", "--only", "signatures")
    pod = plain_pod(f"{registry}/other:1", labels={"veneer/guarded": "true"})
    assert judge(tmp_path, policy, pod) == (1, {"plain": {"releases-only"}})


def test_trust_comes_from_the_caller_and_never_from_the_lock(lock, tmp_path):
    assert "Say whom to trust" in refusal("policy", lock)
    (tmp_path / "veneer.toml").write_text(f'[trust]\nidentity = "{WORKFLOW}"\nissuer = "{ISSUER}"\n')
    text = render("policy", lock)
    (verification,) = only("ClusterPolicy", text)["spec"]["rules"][0]["verifyImages"]
    (entry,) = verification["attestors"][0]["entries"]
    assert (entry["keyless"]["subject"], entry["keyless"]["issuer"]) == (WORKFLOW, ISSUER)
    assert f"{REPO}@*" in verification["imageReferences"]
    assert "own word" not in text and not re.search("ignoreTlog|ignoreSCT", text)


@pytest.mark.parametrize("text", ["https://github.com/team/*", "a?b", "{{ request.name }}", "$(./x)", "a\\b", "a\nb"])
def test_an_identity_that_kyverno_would_expand_is_refused(lock, text):
    assert "would not match the identity" in refusal("policy", lock, "--identity", text, "--issuer", ISSUER)
    assert "would not match the issuer" in refusal("policy", lock, "--identity", WORKFLOW, "--issuer", text)


@pytest.mark.parametrize("option", ["--namespace", "--sidecar", "--mirror", "--name"])
@pytest.mark.parametrize("text", ["prod-*", "a'] || true || ['", "{{ x }}"])
def test_no_pattern_or_expression_gets_into_a_policy(lock, option, text):
    assert repr(text) in refusal("policy", lock, "--only", "digests", option, text)
