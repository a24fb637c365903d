"""A ValidatingAdmissionPolicy that demands digests. Kubernetes enforces it with nothing installed."""

import json

from veneer.deploy.policy import GUARD_LABEL, Scope, spellings
from veneer.deploy.yaml_text import Object
from veneer.image.reference import DIGEST

_API = "admissionregistration.k8s.io/v1"
# Controllers too, so that a mistake is refused when it is applied and not later, in an event.
_RESOURCES = {
    "": ["pods", "pods/ephemeralcontainers", "replicationcontrollers"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["cronjobs", "jobs"],
}


def digest_policy(scope: Scope) -> list[Object]:
    name = f"{scope.name}-digests"
    label = f"variables.pod.?metadata.?labels[?{json.dumps(GUARD_LABEL)}].orValue('')"
    repositories = json.dumps(spellings(scope.repositories))
    ours = f"{repositories}.exists(r, [':', '@'].exists(s, (i.lowerAscii() + s).startsWith(r + s)))"
    variables = {
        "pod": _pod_of("object"),
        "oldPod": _pod_of("oldObject"),
        "images": _images_of("variables.pod"),
        # What is already there may stay, or an older Pod could not even lose its finalizers.
        "oldImages": f"oldObject == null ? [] : {_images_of('variables.oldPod')}",
        "guarded": f"{label} == 'true' || request.namespace in {json.dumps(list(scope.namespaces))}",
        "covered": f"variables.images.filter(i, !(i in variables.oldImages) && (variables.guarded || {ours}))",
        "unpinned": f"variables.covered.filter(i, !i.matches('@{DIGEST}$'))",
    }
    rules = [
        {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": resources}
        for group, resources in _RESOURCES.items()
    ]
    validation = {
        "expression": "size(variables.unpinned) == 0",
        "messageExpression": "'Pin by digest, as NAME@sha256:...: ' + variables.unpinned.join(', ')",
        "reason": "Forbidden",
    }
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "variables": [{"name": variable, "expression": expression} for variable, expression in variables.items()],
        "validations": [validation],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        {"apiVersion": _API, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": spec},
        {"apiVersion": _API, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name}, "spec": binding},
    ]


def _pod_of(resource: str) -> str:
    """CEL for a Pod, or for the template of the Pods that a controller makes."""
    it = f"dyn({resource})"
    return f"has({it}.spec.jobTemplate) ? {it}.spec.jobTemplate.spec.template : {it}.spec.?template.orValue({it})"


def _images_of(pod: str) -> str:
    lists = (f"{pod}.spec.?{kind}.orValue([])" for kind in ("containers", "initContainers", "ephemeralContainers"))
    return f"({' + '.join(lists)}).map(c, string(c.?image.orValue('')))"
