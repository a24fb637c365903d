"""The ValidatingAdmissionPolicy, enforced by a real kube-apiserver."""

import pytest
from rendering import REPO, digest, only, plain_pod, pod_from, render

pytestmark = pytest.mark.slow

PIN = "@" + digest("0.35.0")
OTHER = "registry.example/other"
REFUSED = "Pin by digest, as NAME@sha256:...: "


@pytest.fixture(scope="module")
def enforced(cluster, lock):
    """The policy, over the namespaces `open` and `guarded`, each of which already has a Pod that names a tag."""
    for name in ("open", "guarded"):
        pods = f"/api/v1/namespaces/{cluster.new_namespace(name=name)}/pods"
        cluster.request("POST", pods, plain_pod(f"{REPO}:old", "older")).raise_for_status()
    text = render("policy", lock, "--only", "digests", "--namespace", "guarded", "--mirror", "someone/vllm-poc")
    cluster.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", "-", input=text)
    cluster.wait_until_refused(plain_pod(REPO), "open")
    yield cluster
    cluster.kubectl("delete", "-f", "-", input=text)


@pytest.mark.parametrize(
    ("image", "namespace", "is_admitted"),
    [
        (REPO + PIN, "open", True),
        (f"{REPO}:0.35.0-poc{PIN}", "open", True),
        (f"{REPO}:0.35.0-poc", "open", False),
        (REPO, "open", False),
        (REPO + PIN[:-1], "open", False),
        (REPO.replace("registry", "Registry") + ":1", "open", False),
        ("someone/vllm-poc:1", "open", False),
        ("docker.io/someone/vllm-poc:1", "open", False),
        ("index.docker.io/someone/vllm-poc", "open", False),
        (f"{REPO}-tools:1", "open", True),
        (f"{OTHER}:1", "open", True),
        (f"{OTHER}:1", "guarded", False),
        (OTHER + PIN, "guarded", True),
    ],
)
def test_which_images_need_a_digest(enforced, image, namespace, is_admitted):
    for pod in (plain_pod(image), plain_pod(REPO + PIN, init=image)):
        objection = enforced.objection(pod, namespace)
        assert objection is None if is_admitted else (objection or "").endswith(REFUSED + image), objection


def test_the_rendered_server_is_admitted_until_its_image_is_swapped_for_a_tag(enforced, lock):
    text = render("kubernetes", lock)
    swapped = text.replace(REPO + PIN, f"{OTHER}:1")
    for part in (pod_from, lambda manifests: only("StatefulSet", manifests)):
        assert enforced.objection(part(text), "open") is None
        assert REFUSED in enforced.objection(part(swapped), "open")


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "ReplicaSet", "Job", "CronJob"])
def test_controllers_are_refused_when_they_are_applied(enforced, kind):
    def controller(image):
        template = {"metadata": {"labels": {"app": "a"}}, "spec": plain_pod(image)["spec"]}
        api, spec = "apps/v1", {"selector": {"matchLabels": {"app": "a"}}, "template": template}
        if kind.endswith("Job"):
            template["spec"]["restartPolicy"] = "Never"
            api, spec = "batch/v1", {"template": template}
        if kind == "CronJob":
            spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
        return {"apiVersion": api, "kind": kind, "metadata": {"name": "a"}, "spec": spec}

    assert enforced.objection(controller(REPO + PIN), "open") is None
    assert REFUSED in enforced.objection(controller(f"{REPO}:1"), "open")


def test_an_older_pod_can_be_edited_but_gains_no_tag(enforced):
    def patch(change, part=""):
        path = f"/api/v1/namespaces/guarded/pods/older{part}?dryRun=All"
        return enforced.request(
            "PATCH", path, change, headers={"Content-Type": "application/strategic-merge-patch+json"}
        )

    def debug(image):
        return patch({"spec": {"ephemeralContainers": [{"name": "debug", "image": image}]}}, "/ephemeralcontainers")

    assert patch({"metadata": {"labels": {"note": "kept"}}}).ok
    assert REFUSED in patch({"spec": plain_pod(f"{REPO}:new")["spec"]}).text
    assert debug(OTHER + PIN).ok
    assert REFUSED in debug(f"{OTHER}:1").text
