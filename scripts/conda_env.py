"""Pin and install programs from conda-forge.

conda_env.py pin FILE SPEC...   solve SPEC for every platform that has it, and write the pin file
conda_env.py install NAME       install requirements/conda/NAME.toml, and print its prefix
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from veneer.tools.conda import environment

PINS = Path(__file__).parents[1] / "requirements" / "conda"
LINUX = {"__unix": "0", "__linux": "5", "__glibc": "2.28"}
MACOS = {"__unix": "0", "__osx": "13"}
PLATFORMS = {"linux-64": LINUX, "linux-aarch64": LINUX, "osx-64": MACOS, "osx-arm64": MACOS}


async def pin_table(platform: str, specs: list[str]) -> str:
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in PLATFORMS[platform].items()
    ]
    subdirs = [rattler.Platform(platform), rattler.Platform("noarch")]
    try:
        records = await rattler.solve(["conda-forge"], specs, platforms=subdirs, virtual_packages=system)
    except SolverError:
        print(f"{platform}: no solution, left out", file=sys.stderr)
        return ""
    lines = sorted(f'"{r.subdir}/{r.file_name}" = "{r.sha256.hex()}"\n' for r in records if r.sha256)
    return f"\n[{platform}]\n{''.join(lines)}"


match sys.argv[1:]:
    case ["pin", file, *specs] if specs:
        tables = "".join(asyncio.run(pin_table(platform, specs)) for platform in PLATFORMS)
        Path(file).write_text(f"# Written by scripts/conda_env.py pin, from: {' '.join(specs)}\n{tables}")
        os._exit(0)  # rattler's threads can crash Python as it exits
    case ["install", name]:
        print(environment(PINS / f"{name}.toml"))
    case _:
        sys.exit(__doc__)
