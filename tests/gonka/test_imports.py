"""Nothing is installed into the image but the overlay, so all that it imports must come with vLLM."""

import ast
import sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import gonka_poc


def required_by(name, found):
    found.add(canonicalize_name(name))
    try:
        requirements = [Requirement(line) for line in requires(name) or []]
    except PackageNotFoundError:  # one that the rig leaves out
        return found
    for requirement in requirements:
        applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if applies and canonicalize_name(requirement.name) not in found:
            required_by(requirement.name, found)
    return found


def imported_packages():
    for file in Path(gonka_poc.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_overlay_imports_only_what_vllm_requires():
    third_party = set(imported_packages()) - sys.stdlib_module_names - {"gonka_poc"}
    available, providers = required_by("vllm", set()), packages_distributions()
    assert "fastapi" in third_party
    assert [name for name in third_party if available.isdisjoint(map(canonicalize_name, providers.get(name, [])))] == []
