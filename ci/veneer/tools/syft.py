"""syft: lists the packages of an image whose layers are on disk."""

import json
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from veneer.image.manifest import Image
from veneer.image.overlay import LARGEST_OVERLAY
from veneer.image.spdx import Spdx
from veneer.tools.cache import scratch
from veneer.tools.process import pinned, pinned_version, run

# An explicit configuration keeps the user's own out of a record that others will reuse.
_CONFIGURATION = "check-for-app-update: false\ncache: {ttl: 0}\nregistry: {insecure-use-http: true}\n"


def version() -> str:
    return pinned_version("syft")


def scan(image: Image, layers: Mapping[str, Path]) -> Spdx:
    """syft's SPDX document. It unpacks the layers once, on the cache's disk."""
    with scratch() as folder:
        files = {**layers, image.manifest.digest: folder / "manifest", image.manifest.config.digest: folder / "config"}
        (folder / "manifest").write_bytes(image.manifest.content)
        (folder / "config").write_bytes(image.config_content)
        (folder / "syft.yaml").write_text(_CONFIGURATION)
        with _served(files, image.manifest.media_type) as repository:
            source = ["--platform", image.platform, f"registry:{repository}@{image.manifest.digest}"]
            command = [pinned("syft"), "scan", *source, "--config", "syft.yaml", "--output", "spdx-json"]
            env = {"TMPDIR": str(folder), "DOCKER_CONFIG": str(folder)}
            if sum(layer.size for layer in image.manifest.layers) > LARGEST_OVERLAY:
                env["GOGC"] = "200"  # a tenth less CPU on a base, for more memory
            document: Spdx = json.loads(run(command, cwd=folder, env=env))
    return document


@contextmanager
def _served(files: Mapping[str, Path], manifest_type: str) -> Iterator[str]:
    """The files, by digest, as a repository on loopback. Given a folder instead, syft inflates each layer twice."""
    name = secrets.token_hex(16)

    class Handler(BaseHTTPRequestHandler):
        timeout = 600

        def handle(self) -> None:
            with suppress(OSError):  # syft tries TLS first, and hangs up
                super().handle()

        def do_GET(self) -> None:
            path = files.get(self.path.rpartition("/")[2]) if self.path.startswith(f"/v2/{name}/") else None
            self.send_response(200 if path or self.path == "/v2/" else 404)
            self.send_header("Content-Type", manifest_type)
            self.send_header("Content-Length", str(path.stat().st_size if path else 0))
            self.end_headers()
            if path:
                with path.open("rb") as file:
                    self.connection.sendfile(file)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}/{name}"
        finally:
            server.shutdown()
