"""A small image laid out like the official one. It can be released onto, but not run."""

from collections.abc import Mapping

from packaging.version import Version

from veneer.image.layer import Entry, Layer, parent_folders
from veneer.image.manifest import OCI_CONFIG, OCI_MANIFEST, Image, single_image_config

# The Python and CUDA of vLLM's Dockerfile, from each release on.
_TOOLCHAINS = {Version("0"): ("3.12", "13.0.3"), Version("0.35.0"): ("3.14", "13.2.1")}
_PLACEHOLDER = b"This stand-in has no interpreter.\n"


def toolchain(vllm: str) -> tuple[str, str]:
    return _TOOLCHAINS[max(release for release in _TOOLCHAINS if release <= Version(vllm))]


def stand_in_layers(vllm: str, wheel_files: Mapping[str, bytes]) -> list[Layer]:
    python, cuda = toolchain(vllm)
    cuda_home = f"/usr/local/cuda-{cuda.rpartition('.')[0]}"
    site = f"/usr/local/lib/python{python}/dist-packages"
    system = [
        Entry("/bin", "link", target="usr/bin"),
        Entry("/lib", "link", target="usr/lib"),
        Entry("/etc/os-release", content=b'PRETTY_NAME="veneer stand-in"\nNAME="stand-in"\nID=stand-in\n'),
        Entry("/etc/passwd", content=b"root:x:0:0::/root:/bin/sh\nvllm:x:2000:0::/home/vllm:/bin/sh\n"),
        Entry(f"/usr/bin/python{python}", content=_PLACEHOLDER, mode=0o755),
        Entry("/etc/alternatives/python3", "link", target=f"/usr/bin/python{python}"),
        Entry("/usr/bin/python3", "link", target="/etc/alternatives/python3"),
        Entry(f"/usr/lib/python{python}", "dir", mode=0o755),
        Entry(cuda_home, "dir", mode=0o755),
        Entry("/usr/local/cuda", "link", target=cuda_home),
        Entry("/vllm-workspace", "dir", mode=0o755),
    ]
    launcher = b"#!/usr/bin/python3\nfrom vllm.entrypoints.cli.main import main\nmain()\n"
    packages = [Entry(f"{site}/{path}", content=content) for path, content in wheel_files.items()]
    packages.append(Entry("/usr/local/bin/vllm", content=launcher, mode=0o755))
    return [Layer.of(_with_folders(entries)) for entries in (system, packages)]


def stand_in_image(vllm: str, layers: list[Layer], platform: str) -> Image:
    path = "/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    settings = {
        "Env": [f"PATH={path}", f"CUDA_VERSION={toolchain(vllm)[1]}"],
        "Entrypoint": ["vllm", "serve"],
        "WorkingDir": "/vllm-workspace",
        "Labels": {"veneer.stand-in": vllm},
    }
    history = [{"created_by": "veneer stand-in"} for _ in layers]
    config = single_image_config(platform, [layer.diff_id for layer in layers], config=settings, history=history)
    return Image.of(OCI_MANIFEST, OCI_CONFIG, config, [layer.descriptor() for layer in layers])


def _with_folders(entries: list[Entry]) -> list[Entry]:
    return [*entries, *(Entry(folder, "dir", mode=0o755) for folder in parent_folders(entries))]
