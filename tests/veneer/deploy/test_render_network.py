"""The NetworkPolicy, judged by the rules of the Kubernetes API reference. No packet is sent."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

import pytest
from rendering import container, only, pod_from, render


@dataclass
class Pod:
    namespace: str = "ours"
    labels: dict = field(default_factory=dict)


CLIENT = {"qwen-client": "true"}
DNS = Pod("kube-system", {"k8s-app": "kube-dns"})
PUBLIC, PUBLIC_V6 = "203.0.113.9", "2001:db8::9"


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(expression["operator"] == "In" for expression in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(expression["key"]) in expression["values"] for expression in expressions
    )


def is_peer(peer, other):
    if block := peer.get("ipBlock"):
        if isinstance(other, Pod):
            return False
        inside, *excepted = (ip_address(other) in ip_network(n) for n in (block["cidr"], *block.get("except", [])))
        return inside and not any(excepted)
    namespaces = peer.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": "ours"}})
    return (
        isinstance(other, Pod)
        and selects(namespaces, {"kubernetes.io/metadata.name": other.namespace})
        and selects(peer.get("podSelector", {}), other.labels)
    )


def allows(text, direction, other, port, protocol="TCP"):
    spec, side = only("NetworkPolicy", text)["spec"], {"Ingress": "from", "Egress": "to"}[direction]
    if direction not in spec["policyTypes"] or not selects(spec["podSelector"], pod_from(text)["metadata"]["labels"]):
        return True
    return any(
        (not rule.get(side) or any(is_peer(peer, other) for peer in rule[side]))
        and (not rule.get("ports") or {"protocol": protocol, "port": port} in rule["ports"])
        for rule in spec[direction.lower()]
    )


@pytest.fixture(scope="module")
def default(lock):
    return render("kubernetes", lock)


@pytest.fixture(scope="module")
def tailored(lock):
    callers = ("--allow-from", "namespace/api", "--allow-from", "10.1.0.0/16")
    hosts = ("--callback-host", "10.2.0.5:9100", "--callback-host", "API.api.svc:9100")
    return render("kubernetes", lock, *callers, *hosts, "--allow-to", "namespace/api", "--offline")


@pytest.mark.parametrize(
    ("direction", "other", "port", "by_default", "when_tailored"),
    [
        ("Ingress", Pod(labels=CLIENT), 8000, True, True),
        ("Ingress", Pod(labels=CLIENT), 8001, False, False),
        ("Ingress", Pod(), 8000, False, False),
        ("Ingress", Pod("elsewhere", CLIENT), 8000, False, False),
        ("Ingress", Pod("api"), 8000, False, True),
        ("Ingress", "10.1.2.3", 8000, False, True),
        ("Ingress", PUBLIC, 8000, False, False),
        ("Egress", Pod(labels=CLIENT), 9100, True, True),
        ("Egress", Pod(), 9100, False, False),
        ("Egress", Pod("api"), 9100, False, True),
        ("Egress", "10.2.0.5", 9100, False, True),
        ("Egress", "10.2.0.5", 22, False, False),
        ("Egress", "10.2.0.6", 9100, False, False),
        ("Egress", DNS, 53, True, True),
        ("Egress", Pod("kube-system"), 53, False, False),
        ("Egress", PUBLIC, 443, True, False),
        ("Egress", PUBLIC_V6, 443, True, False),
        ("Egress", PUBLIC, 80, False, False),
        *(("Egress", private, 443, False, False) for private in ("10.0.0.1", "172.31.0.1", "169.254.0.1", "fd00::1")),
    ],
)
def test_who_can_connect(default, tailored, direction, other, port, by_default, when_tailored):
    assert [allows(text, direction, other, port) for text in (default, tailored)] == [by_default, when_tailored]


def test_names_resolve_over_udp(tailored):
    assert allows(tailored, "Egress", DNS, 53, "UDP")


def test_the_server_itself_is_told_the_callback_hosts(tailored):
    hosts = {"name": "POC_CALLBACK_ALLOWED_HOSTS", "value": "10.2.0.5:9100,api.api.svc:9100"}
    assert hosts in container(tailored)["env"]
