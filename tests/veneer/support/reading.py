"""veneer's reading of a base, without a registry."""

import gzip
import io

from support.images import SETTINGS, tar
from veneer.image.facts import read_facts
from veneer.image.layer_reader import BaseFiles
from veneer.image.manifest import OCI_CONFIG, OCI_LAYER, OCI_MANIFEST, Descriptor, Image, single_image_config


def read_layers(layers):
    files = BaseFiles()
    for layer in layers:
        content = gzip.compress(tar(layer), 1)
        files.add_layer(Descriptor.of(content, OCI_LAYER), io.BytesIO(content))
    return files


def facts_of(layers, env=SETTINGS["Env"]):
    image = Image.of(OCI_MANIFEST, OCI_CONFIG, single_image_config("linux/amd64", [], config={"Env": env}), [])
    return read_facts(image, read_layers(layers), "under-test")
