"""A real kube-apiserver on loopback. It has no nodes and no controllers: it validates, admits and stores."""

import json
import secrets
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests
import trustme
from support.debian import daemon, free_port
from support.programs import call, conda_prefix

RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


@dataclass
class ApiServer:
    url: str
    session: requests.Session
    folder: Path

    @property
    def env(self):
        return {"KUBECONFIG": self.folder / "kubeconfig", "KUBECACHEDIR": self.folder / "kube-cache"}

    def kubectl(self, *arguments, **options):
        return call(conda_prefix("kubernetes") / "bin/kubectl", *arguments, env=self.env, **options)

    def request(self, method, path, body=None, **options):
        return self.session.request(method, self.url + path, json=body, timeout=60, **options)

    def new_namespace(self, labels=None, name=None):
        name = name or f"test-{uuid.uuid4().hex[:8]}"
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}}).raise_for_status()
        return name

    def objection(self, resource, namespace):
        """Why the server would not create this; None if it would."""
        api = "/api/v1" if resource["apiVersion"] == "v1" else f"/apis/{resource['apiVersion']}"
        path = f"{api}/namespaces/{namespace}/{resource['kind'].lower()}s?dryRun=All&fieldValidation=Strict"
        answer = self.request("POST", path, resource)
        return None if answer.ok else answer.json()["message"]

    def wait_until_refused(self, resource, namespace):
        """A new policy takes a moment to load."""
        deadline = time.monotonic() + 60
        while self.objection(resource, namespace) is None:
            assert time.monotonic() < deadline, f"still admitted: {resource}"
            time.sleep(0.2)


@contextmanager
def api_server(folder):
    programs, token = conda_prefix("kubernetes") / "bin", secrets.token_hex()
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    authority, url = trustme.CA(), f"https://127.0.0.1:{port}"
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "ca.pem"}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **kubeconfig}))
    session = requests.Session()
    session.trust_env, session.verify = False, str(folder / "ca.pem")
    session.headers["Authorization"] = f"Bearer {token}"

    def answers(address):
        try:
            return session.get(address, timeout=5).ok
        except requests.RequestException:
            return False

    etcd = [
        programs / "etcd",
        "--data-dir=etcd",
        *(f"--{kind}-client-urls={store}" for kind in ("listen", "advertise")),
        *(f"--{kind}-peer-urls={peers}" for kind in ("listen", "initial-advertise")),
        f"--initial-cluster=default={peers}",
    ]
    server = [
        programs / "kube-apiserver",
        f"--etcd-servers={store}",
        *(f"--{kind}-address=127.0.0.1" for kind in ("bind", "advertise")),
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=cert.pem",
        "--tls-private-key-file=key.pem",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        *(f"--service-account-{kind}-file=key.pem" for kind in ("key", "signing-key")),
        f"--service-account-issuer={url}",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--disable-admission-plugins=ServiceAccount",
    ]
    with (
        daemon(etcd, folder / "etcd.log", lambda: answers(f"{store}/health"), cwd=folder),
        daemon(server, folder / "kube-apiserver.log", lambda: answers(f"{url}/readyz"), cwd=folder),
        session,
    ):
        yield ApiServer(url, session, folder)
