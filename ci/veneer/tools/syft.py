"""syft: lists the packages of an image whose layers are on disk."""

import json
from collections.abc import Mapping
from pathlib import Path

from veneer.image.manifest import OCI_INDEX, Image, Manifest, hex_of
from veneer.image.spdx import Spdx
from veneer.tools.cache import scratch
from veneer.tools.process import pinned, pinned_version, run


def version() -> str:
    return pinned_version("syft")


def scan(image: Image, layers: Mapping[str, Path]) -> Spdx:
    """syft's SPDX document. It unpacks the layers once, on the cache's disk."""
    with scratch() as folder:
        blobs = folder / "image" / "blobs" / "sha256"
        blobs.mkdir(parents=True)
        for digest, path in layers.items():
            (blobs / hex_of(digest)).symlink_to(path)
        (blobs / hex_of(image.manifest.digest)).write_bytes(image.manifest.content)
        (blobs / hex_of(image.manifest.config.digest)).write_bytes(image.config_content)
        index = Manifest.of(OCI_INDEX, manifests=[image.manifest.descriptor().fields()])
        (folder / "image" / "index.json").write_bytes(index.content)
        (folder / "image" / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        # An explicit configuration keeps the user's own out of a record that others will reuse.
        (folder / "syft.yaml").write_text("check-for-app-update: false\ncache: {ttl: 0}\n")
        command = [pinned("syft"), "scan", "oci-dir:image", "--config", "syft.yaml", "--output", "spdx-json"]
        document: Spdx = json.loads(run(command, cwd=folder, env={"TMPDIR": str(folder)}))
    return document
