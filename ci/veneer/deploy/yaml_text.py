"""YAML in which every string reads back as the same string, in any parser."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

Object = dict[str, Any]

# PyYAML would leave `y`, `1e3` and `0o7` bare, which Go's parsers take for a boolean and numbers.
_BARE = re.compile(r"(?![yYnN]$)(--|/)?[A-Za-z][A-Za-z0-9_./:@=-]*")
_LINES = re.compile(r"([!-~]([ -~]*[!-~])?\n)+")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None if _BARE.fullmatch(text) else "|" if _LINES.fullmatch(text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump(documents: Sequence[Mapping[str, Any]], command: str) -> str:
    body = yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=1 << 30)
    return f"# Written by `veneer render {command}`.\n{body}"
