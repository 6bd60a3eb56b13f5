"""A real kube-apiserver and its etcd, on loopback. With no nodes and no controllers, it validates and runs nothing."""

import secrets
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import requests

from tests.broker import eventually
from tests.deploy.tools import tool
from tests.ports import free_port

_KEY_PAIR = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"


class KubernetesApi:
    def __init__(self, url, token, certificate):
        self._url, self._options = url, {"headers": {"Authorization": f"Bearer {token}"}, "verify": certificate}

    def is_ready(self):
        with suppress(requests.ConnectionError, requests.Timeout):  # it listens well before it answers
            return requests.get(f"{self._url}/readyz", timeout=30, **self._options).ok

    def create(self, resource, *, dry_run=True):
        """The server's answer. It refuses unknown fields, and warns of a pod that its namespace would not admit."""
        version, namespace = resource["apiVersion"], resource["metadata"].get("namespace")
        path = f"{'apis' if '/' in version else 'api'}/{version}{f'/namespaces/{namespace}' if namespace else ''}"
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        url = f"{self._url}/{path}/{resource['kind'].lower()}s"
        return requests.post(url, params=query, json=resource, timeout=60, **self._options)


@contextmanager
def kubernetes_api(folder):
    clients, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run([tool("openssl"), *_KEY_PAIR.split()], cwd=folder, check=True, capture_output=True)
    flags = {
        "etcd": f"""--listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers}
            --initial-advertise-peer-urls={peers} --initial-cluster=default={peers} --unsafe-no-fsync""",
        "kube-apiserver": f"""--etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={port}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
            --tls-cert-file=cert --tls-private-key-file=key --token-auth-file=tokens --service-account-issuer=test
            --service-account-key-file=key --service-account-signing-key-file=key""",
    }
    with ExitStack() as stack:
        log, servers = stack.enter_context((folder / "log").open("w")), []
        for name, text in flags.items():
            servers.append(stack.enter_context(subprocess.Popen([tool(name), *text.split()], cwd=folder, stderr=log)))
            stack.callback(servers[-1].kill)
        api = KubernetesApi(f"https://127.0.0.1:{port}", token, str(folder / "cert"))

        def is_ready():
            assert all(server.poll() is None for server in servers), (folder / "log").read_text()[-2000:]
            return api.is_ready()

        eventually(is_ready, timeout_s=180)
        yield api
