"""`veneer release` beside the usual pipelines, on a base with real packages. Needs root: make benchmark-release

Both registries are on loopback, behind relays that count bytes. CPU is that of the command and its children, and of
dockerd where it is used; the registries' is left out. Before each run one line of the overlay changes.
"""

import gzip
import json
import os
import shutil
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/veneer"))

from support import ROOT
from support.debian import docker_registry, dockerd
from support.images import blob
from support.programs import VENEER, clean_env, manifest, tool
from support.runnable import NEWEST, push_runnable
from support.workspace import new_cache

from veneer.tools.process import pinned

PROGRAMS = ("crane", "cosign", "syft", "cue")

# The fastest settings of syft that still list the packages; then the same six signings as veneer's.
SCAN_AND_SIGN = """
SYFT_FILE_METADATA_SELECTION=none SYFT_RELATIONSHIPS_PACKAGE_FILE_OWNERSHIP=false \
  syft scan "registry:$ref" --output spdx-json=peer.spdx.json
for format in "--signing-config none.json --trusted-root root.json" \
  "--new-bundle-format=false --use-signing-config=false --tlog-upload=false"; do
  cosign sign --yes --key cosign.key $format "$ref"
  cosign attest --yes --key cosign.key $format --type spdxjson --predicate peer.spdx.json "$ref"
  cosign attest --yes --key cosign.key $format --type https://slsa.dev/provenance/v1 --predicate provenance.json "$ref"
done
"""
CRANE = 'ref=$(crane append --base "$1" --new_layer layer.tar --new_tag "$2:crane")'
BUILDX = """
docker buildx build --network=none --file Dockerfile.quick --build-arg "BASE_IMAGE=$1" --load --tag "$2:buildx" .
docker push "$2:buildx" && ref=$2@$(crane digest "$2:buildx")
"""


@dataclass
class Cost:
    cpu: float
    wall: float
    down: float
    up: float
    disk: float
    memory: float


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.upstream, self.address = upstream, f"127.0.0.1:{self.server_address[1]}"
        self.moved: dict[str, list[int]] = {"down": [], "up": []}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client: socket.socket, _: object) -> None:
        with socket.create_connection(("127.0.0.1", int(self.upstream.split(":")[1]))) as server:
            threading.Thread(target=self._pump, args=(client, server, "up"), daemon=True).start()
            self._pump(server, client, "down")

    def _pump(self, source: socket.socket, sink: socket.socket, direction: str) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 20):
                self.moved[direction].append(len(chunk))
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)


def disk_of(folders: list[Path]) -> int:
    listed = subprocess.run(["du", "-sxB1", *folders], capture_output=True, text=True, check=False).stdout
    return sum(int(line.split()[0]) for line in listed.splitlines())


class Bench:
    def __init__(self, work: Path, relays: list[Relay]) -> None:
        self.work, self.relays, self.costs = work, relays, dict[str, Cost]()
        path = ":".join([*(str(Path(pinned(name)).parent) for name in PROGRAMS), os.environ["PATH"]])
        self.env = {"PATH": path, "TMPDIR": work / "tmp", "VENEER_CACHE_DIR": new_cache(work / "cache")}
        (work / "tmp").mkdir()

    def forget_bases(self) -> None:
        shutil.rmtree(self.work / "cache/bases", ignore_errors=True)

    def measure(self, name: str, *command: object, runs: int = 1, before=lambda: None, daemon=None) -> None:
        costs = []
        for _ in range(runs):
            with (self.work / "overlay/gonka_poc/__init__.py").open("a") as module:
                module.write(f"# {time.time_ns()}\n")
            before()
            costs.append(astuple(self._run([str(part) for part in command], daemon)))
        self.costs[name] = Cost(*map(statistics.median, zip(*costs, strict=True)))
        print(f"| {name} | " + " | ".join(f"{value:.1f}" for value in astuple(self.costs[name])) + " |", flush=True)

    def _run(self, command: list[str], daemon: psutil.Process | None) -> Cost:
        def daemon_cpu() -> float:
            return sum(sum(p.cpu_times()[:4]) for p in (daemon, *daemon.children(recursive=True))) if daemon else 0

        for relay in self.relays:
            relay.moved = {"down": [], "up": []}
        folders = [self.work, *([Path(self.env["DOCKER_CONFIG"]).parent] if daemon else [])]
        disk_before, cpu_before, started, disk, memory = disk_of(folders), daemon_cpu(), time.monotonic(), 0, 0
        with (self.work / "log").open("wb") as log:
            process = psutil.Popen(command, cwd=self.work, env=clean_env(self.env), stdout=log, stderr=log)
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                with suppress(psutil.Error):
                    memory = max(memory, sum(p.memory_info().rss for p in (process, *process.children(True))))
                disk = max(disk, disk_of(folders) - disk_before)
                time.sleep(min(5, 0.1 + (time.monotonic() - started) / 20))
        if ended[1]:
            sys.exit((self.work / "log").read_text())
        down, up = (sum(sum(relay.moved[way]) for relay in self.relays) / 1e6 for way in ("down", "up"))
        cpu = ended[2].ru_utime + ended[2].ru_stime + daemon_cpu() - cpu_before
        return Cost(cpu, time.monotonic() - started, down, up, disk / 1e6, max(memory, ended[2].ru_maxrss * 1024) / 1e6)


@contextmanager
def prepared():
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name in ("source", "target", "work/scripts"):
            (top / name).mkdir(parents=True)
        work = top / "work"
        shutil.copytree(ROOT / "overlay", work / "overlay")
        for name in ("Dockerfile.quick", ".dockerignore", "scripts/quick_install.py"):
            shutil.copy(ROOT / name, work / name)
        (work / "provenance.json").write_text('{"buildDefinition": {"buildType": "peer"}, "runDetails": {}}')
        tool("cosign", "generate-key-pair", cwd=work)
        tool("cosign", "signing-config", "create", "--out", work / "none.json")
        tool("cosign", "trusted-root", "create", "--out", work / "root.json")
        yield Bench(work, [Relay(stack.enter_context(docker_registry(top / name))) for name in ("source", "target")])


def packages(document: dict) -> list[tuple[str, str]]:
    listed = (p for p in document["packages"] if p.get("primaryPackagePurpose") != "CONTAINER")
    return sorted((package["name"], package["versionInfo"]) for package in listed)


def main(bench: Bench) -> None:
    source, target = bench.relays
    large, small = (
        push_runnable(f"{source.upstream}/base/{name}", serves=name == "large").replace(source.upstream, source.address)
        for name in ("large", "small")
    )
    for base in (large, small):
        print(f"{base.split('@')[0]}: {sum(layer['size'] for layer in manifest(base)['layers']) / 1e6:.0f} MB")
    repo = f"{target.address}/release"
    release = [VENEER, "release", "--overlay", "overlay", "--repo", repo, "--key", "cosign.key", "--base"]
    print("| Case | CPU s | wall s | down MB | up MB | peak disk MB | peak memory MB |\n" + "|---" * 7 + "|")

    bench.measure("veneer, base never seen", *release, large)
    bench.measure("syft alone, on the base", "syft", "scan", f"registry:{large}", "--output", "spdx-json=base.json")
    bench.measure("veneer, base known", *release, large, runs=3)
    bench.measure("veneer, new runner", *release, large, runs=3, before=bench.forget_bases)

    ref = json.loads(tool("cue", "export", bench.work / "stage2.lock.cue").stdout)["targets"][NEWEST]["release"]["ref"]
    (bench.work / "layer.tar").write_bytes(gzip.decompress(blob(repo, manifest(ref)["layers"][-1]["digest"])))
    bench.measure("crane append + syft + cosign", "sh", "-ec", CRANE + SCAN_AND_SIGN, "-", large, repo)
    ours = subprocess.check_output([VENEER, "sbom", ref, "--key", bench.work / "cosign.pub"], stderr=subprocess.DEVNULL)
    composed, scanned = packages(json.loads(ours)), packages(json.loads((bench.work / "peer.spdx.json").read_text()))

    bench.measure("veneer, small base never seen", *release, small)
    bench.measure("veneer, small base known", *release, small, runs=3)
    if "--no-docker" not in sys.argv:
        with dockerd() as (env, daemon):
            bench.env |= env | {"PATH": f"{bench.env['PATH'].removesuffix(os.environ['PATH'])}{env['PATH']}"}
            command = ["sh", "-ec", BUILDX + SCAN_AND_SIGN, "-", large, repo]
            bench.measure("buildx + syft + cosign, new runner", *command, daemon=psutil.Process(daemon.pid))

    bench.measure("apart: drift", VENEER, "drift", "overlay", "--from", NEWEST, "--to", NEWEST)
    bench.env["VENEER_CACHE_DIR"] = bench.work / "empty"
    fetch = f"from veneer.tools.process import pinned; [pinned(name) for name in {PROGRAMS}]"
    bench.measure("apart: fetching the four programs", sys.executable, "-c", fetch)

    cpu = {name: cost.cpu for name, cost in bench.costs.items()}
    for case in ("veneer, base known", "veneer, new runner"):
        print(f"{case}: {cpu['crane append + syft + cosign'] / cpu[case]:.1f} times less CPU than the fastest peer")
    print(f"a base never seen: {cpu['veneer, base never seen'] / cpu['syft alone, on the base']:.2f} times syft's CPU")
    print(f"attested SBOM: {len(ours)} bytes, {len(composed)} packages; a full scan lists {len(scanned)}")
    if composed != scanned:
        sys.exit(f"The composed SBOM differs from a full scan in {set(composed) ^ set(scanned)}")


if __name__ == "__main__":
    with prepared() as running:
        main(running)
