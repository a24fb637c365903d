"""Receives the callbacks of the selftest's mining round."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from gonka_poc.cli.outcome import CannotRun


@contextmanager
def receiving(host: str, artifacts: list[dict[str, Any]]) -> Iterator[str]:
    """Gives a URL for the round, and adds to `artifacts` what is posted there."""
    path = f"/{secrets.token_hex(8)}"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if is_ours := self.path == f"{path}/generated":
                artifacts.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["artifacts"])
            self.send_response(200 if is_ours else 404)
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            """Standard error is for the selftest's progress."""

    try:
        server = ThreadingHTTPServer((host, 0), Handler)
    except OSError as error:
        raise CannotRun(
            f"cannot listen on {host}: {error}. --callback-host takes this machine's IPv4 address"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}{path}"
        finally:
            server.shutdown()
