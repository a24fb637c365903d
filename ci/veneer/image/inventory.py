"""What is installed in a base, in more detail than a release needs: system packages, requirements and owned files."""

import csv
import posixpath
import re
from collections.abc import Iterable
from email.message import Message
from email.parser import HeaderParser
from typing import Self

from packaging.utils import canonicalize_name

from veneer.image.documents import Document
from veneer.image.layer_reader import BaseFiles


class Distribution(Document):
    name: str
    version: str
    requires: tuple[str, ...] = ()
    info: str = ""  # the path of its dist-info or egg-info
    files: tuple[str, ...] = ()  # as its RECORD names them; none if it has no RECORD

    @classmethod
    def of(cls, metadata: Message, info: str = "", files: Iterable[str] = ()) -> Self:
        return cls(
            name=canonicalize_name(metadata["Name"]),
            version=metadata["Version"].strip(),
            requires=tuple(metadata.get_all("Requires-Dist", [])),
            info=info,
            files=tuple(files),
        )

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.info)


class Inventory(Document):
    system: dict[str, str]  # dpkg's packages; none on other systems
    distributions: tuple[Distribution, ...]

    @property
    def visible(self) -> dict[str, Distribution]:
        """Of two with one name, Python finds the one that comes first on its path."""
        return {distribution.name: distribution for distribution in reversed(self.distributions)}


def read_distributions(files: BaseFiles, folder: str) -> list[Distribution]:
    found = []
    for name in files.tree.names(folder):
        if name.endswith((".dist-info", ".egg-info")):
            info = f"{folder}/{name}"
            metadata = HeaderParser().parsestr("".join(files.text(info + f) for f in ("/METADATA", "/PKG-INFO", "")))
            if metadata["Name"] and metadata["Version"]:
                found.append(Distribution.of(metadata, info, _recorded(files.text(f"{info}/RECORD"))))
    return found


def read_system_packages(files: BaseFiles) -> dict[str, str]:
    stanzas = map(HeaderParser().parsestr, re.split(r"\n\n+", files.text("/var/lib/dpkg/status")))
    return {
        stanza["Package"]: stanza["Version"]
        for stanza in stanzas
        if stanza["Package"] and stanza["Version"] and stanza.get("Status", "").endswith(" installed")
    }


def _recorded(record: str) -> list[str]:
    try:
        return [row[0] for row in csv.reader(record.splitlines()) if row and row[0]]
    except csv.Error:
        return []
