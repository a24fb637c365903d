"""Debian's programs for the tests that run as root. They are unpacked into the cache, not installed."""

import socket
import subprocess
import time
from contextlib import contextmanager

from support.programs import call
from veneer.tools.cache import cache_dir, filled_once


def unpack(*names):
    """The folder that holds these packages' files."""

    def fill(folder):
        call("apt-get", "update")
        call("apt-get", "download", *names, cwd=folder)
        for package in folder.glob("*.deb"):
            call("dpkg", "--extract", package, folder)
            package.unlink()

    return filled_once(cache_dir("tests") / "-".join(("debian", *names)), fill)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def daemon(command, log, is_ready, seconds=120, **options):
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            deadline = time.monotonic() + seconds
            while not is_ready():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-5000:]
                time.sleep(0.2)
            yield process
        finally:
            process.terminate()


@contextmanager
def docker_registry(folder):
    """The address of a Distribution registry. Unlike crane's, it keeps large layers out of memory."""
    port = free_port()
    (folder / "registry.yml").write_text(
        "version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\n"
        f'storage: {{filesystem: {{rootdirectory: "{folder}/registry"}}}}\nhttp: {{addr: "127.0.0.1:{port}"}}\n'
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [unpack("docker-registry") / "usr/bin/docker-registry", "serve", folder / "registry.yml"]
    with daemon(command, folder / "registry.log", listens):
        yield f"127.0.0.1:{port}"
