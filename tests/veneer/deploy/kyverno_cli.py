"""The Kyverno CLI, kept to loopback."""

import hashlib
import json
import re

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from support.programs import call, conda_prefix, tool


def judge(folder, policy, *resources):
    """(admitted, refused): the names of the resources that no rule refuses, and of the others."""
    policies, env = list(yaml.safe_load_all(policy)), {"HOME": folder}
    for attestor in policies[0]["spec"].get("attestors", []):
        # An ImageValidatingPolicy loads Sigstore's trust root even for a key: give it a private, empty one.
        root = _empty_trust_root(folder / "tuf")
        attestor["cosign"]["tuf"] = {"mirror": root.parent.as_uri(), "root": {"path": str(root)}}
        (folder / "log.pub").write_text(attestor["cosign"].get("key", {}).get("data", ""))
        env |= dict.fromkeys(("SIGSTORE_REKOR_PUBLIC_KEY", "SIGSTORE_CT_LOG_PUBLIC_KEY_FILE"), folder / "log.pub")
    (folder / "policy.yaml").write_text(yaml.safe_dump_all(policies))
    (folder / "resources.yaml").write_text(yaml.safe_dump_all(resources))
    program = conda_prefix("kyverno") / "bin/kyverno"
    done = call(program, "apply", "policy.yaml", "--resource=resources.yaml", cwd=folder, env=env, status=None)
    assert "warn: 0, error: 0" in done.stdout and "pass: 0, fail: 0" not in done.stdout, done
    refused = set(re.findall(r"-> resource \S+/(\S+) failed", done.stdout))
    assert done.returncode == bool(refused), done
    return {resource["metadata"]["name"] for resource in resources} - refused, refused


def _empty_trust_root(folder):
    """The root.json of a TUF repository whose trusted root names no service."""
    key, trusted = Ed25519PrivateKey.generate(), tool("cosign", "trusted-root", "create").stdout.encode()
    (folder / "targets").mkdir(parents=True)

    def canonical(value):
        return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()

    def store(path, content):
        path.write_bytes(content)
        return {"length": len(content), "hashes": {"sha256": hashlib.sha256(content).hexdigest()}}

    def publish(role, **fields):
        signed = {"_type": role, "spec_version": "1.0", "version": 1, "expires": "2099-01-01T00:00:00Z", **fields}
        document = {"signed": signed, "signatures": [{"keyid": key_id, "sig": key.sign(canonical(signed)).hex()}]}
        return {f"{role}.json": {"version": 1, **store(folder / f"{role}.json", canonical(document))}}

    public = {
        "keytype": "ed25519",
        "scheme": "ed25519",
        "keyval": {"public": key.public_key().public_bytes_raw().hex()},
    }
    key_id = hashlib.sha256(canonical(public)).hexdigest()
    roles = {role: {"keyids": [key_id], "threshold": 1} for role in ("root", "targets", "snapshot", "timestamp")}
    publish("root", keys={key_id: public}, roles=roles, consistent_snapshot=False)
    targets = publish("targets", targets={"trusted_root.json": store(folder / "targets/trusted_root.json", trusted)})
    publish("timestamp", meta=publish("snapshot", meta=targets))
    return folder / "root.json"
