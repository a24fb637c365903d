"""A Kyverno policy that admits signed releases and refuses other images."""

import re
from collections.abc import Sequence

from veneer.deploy import names
from veneer.deploy.policy import GUARD_LABEL, Scope, spellings
from veneer.deploy.yaml_text import Object
from veneer.errors import VeneerError
from veneer.image.reference import Reference
from veneer.tools.cosign import Trust

_REKOR = "https://rekor.sigstore.dev"


def signature_policy(scope: Scope, trust: Trust, pull_secret: str | None) -> Object:
    # Kyverno's default type reads the `.sig` tag, which unlike a bundle is never just an attestation.
    verification = {
        "imageReferences": _patterns(scope.repositories),
        "failureAction": "Enforce",
        "required": True,
        "verifyDigest": True,
        "mutateDigest": False,
        "attestors": [{"entries": [_attestor(trust)]}],
    }
    if pull_secret is not None:
        verification["imageRegistryCredentials"] = {"secrets": [names.object_name(pull_secret, "--pull-secret")]}
    pods = {"any": [{"resources": {"kinds": ["Pod"], "operations": ["CREATE", "UPDATE"]}}]}
    rules = [
        {"name": "signed", "match": pods, "verifyImages": [verification]},
        {"name": "releases-only", "match": pods, "preconditions": _guarded(scope), "validate": _releases_only(scope)},
    ]
    spec = {"background": False, "webhookConfiguration": {"failurePolicy": "Fail", "timeoutSeconds": 30}}
    metadata = {"name": f"{scope.name}-signatures"}
    return {
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": metadata,
        "spec": spec | {"rules": rules},
    }


def _attestor(trust: Trust) -> Object:
    if trust.public_key:
        # Releases that are signed with a key are in no transparency log.
        return {"keys": {"publicKeys": trust.public_key, "rekor": {"ignoreTlog": True}, "ctlog": {"ignoreSCT": True}}}
    identity = {"subject": _exact(trust.identity, "identity"), "issuer": _exact(trust.issuer, "issuer")}
    return {"keyless": identity | {"rekor": {"url": _REKOR}}}


def _exact(text: str | None, what: str) -> str:
    if text is None or not re.fullmatch("[!-~]+", text) or re.search(r"[*?\\]|\{\{|\}\}|\$\(", text):
        raise VeneerError(
            f"Kyverno would not match the {what} {text!r} exactly: it expands * ? \\ {{{{ }}}} and $( ).",
            f"Pass the {what} as the certificate has it, with no wildcard, space or character beyond ASCII.",
        )
    return text


def _patterns(repositories: Sequence[Reference]) -> list[str]:
    """`NAME*` would also take in repositories whose names only start like ours."""
    return [name + ending for name in spellings(repositories) for ending in ("", ":*", "@*")]


def _guarded(scope: Scope) -> Object:
    # Conditions, not a selector: Kyverno extends only a rule without one to Deployments and their like.
    label = f"{{{{ request.object.metadata.labels.\"{GUARD_LABEL}\" || '' }}}}"
    conditions: list[Object] = [{"key": label, "operator": "Equals", "value": "true"}]
    if scope.namespaces:
        conditions.append({"key": "{{ request.namespace }}", "operator": "AnyIn", "value": list(scope.namespaces)})
    return {"any": conditions}


def _releases_only(scope: Scope) -> Object:
    allowed = [*scope.repositories, *scope.sidecars]
    containers = [{"image": " | ".join(_patterns(allowed))}]
    lists = ("containers", "=(initContainers)", "=(ephemeralContainers)")
    return {
        "failureAction": "Enforce",
        "message": f"This Pod may run only images from {', '.join(repository.name for repository in allowed)}.",
        "pattern": {"spec": dict.fromkeys(lists, containers)},
    }
