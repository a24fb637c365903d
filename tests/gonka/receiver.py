"""A real HTTP server in the API node's place."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The API node encodes the model's name twice.
PATH = "/v2/poc-batches/MiniMaxAI%252FMiniMax-M2.7"


@dataclass
class Call:
    path: str
    content_type: str
    body: dict
    arrived: float
    status: int | None = None  # until it is answered


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = Call(self.path, self.headers["Content-Type"], body, time.monotonic())
        receiver.calls.append(call)
        receiver.answering.wait()
        call.status = receiver.status
        self.send_response(call.status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


class Receiver(ThreadingHTTPServer):
    """Refuses connections until `listen`, holds its answers while `answering` is clear, and answers `status`."""

    request_queue_size = 64

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://{host}:{self.server_port}{PATH}"
        self.calls, self.status, self.listening = [], 200, False
        self.answering = threading.Event()
        self.answering.set()

    def listen(self):
        self.server_activate()
        self.listening = True
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.answering.set()
        if self.listening:
            self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A sender that gave up on a held answer has closed its connection."""

    def accepted(self, suffix):
        return [call.body for call in self.calls if call.path == PATH + suffix and call.status == 200]

    def artifacts(self):
        """As the API node keeps them: in order of arrival, and skipping a nonce that it already has."""
        kept = {}
        for body in self.accepted("/generated"):
            for artifact in body["artifacts"]:
                kept.setdefault(artifact["nonce"], artifact)
        return list(kept.values())

    def nonces(self):
        return [artifact["nonce"] for artifact in self.artifacts()]
