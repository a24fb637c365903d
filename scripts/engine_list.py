"""For `veneer bump`: name the new release's Python in tests/rig/engine.mk, and forget the engines of dropped ones."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAKEFILE = ROOT / "tests/rig/engine.mk"
LINE = r"^ENGINE_PYTHON_(\S+) := (\S+)\n"

release, python, releases = (os.environ[f"VENEER_{name}"] for name in ("VLLM", "PYTHON", "RELEASES"))
text = MAKEFILE.read_text()
pythons = dict(re.findall(LINE, text, re.M)) | {release: python}
lines = "".join(f"ENGINE_PYTHON_{name} := {pythons[name]}\n" for name in releases.split() if name in pythons)
MAKEFILE.write_text(re.sub(f"(?:{LINE})+", lines, text, count=1, flags=re.M))

for name in pythons.keys() - releases.split():
    (ROOT / f"requirements/vllm-{name}.txt").unlink(missing_ok=True)

interpreter = ROOT / f"requirements/conda/python-{python}.toml"
if not interpreter.exists():
    subprocess.run([sys.executable, ROOT / "scripts/conda_env.py", "pin", interpreter, f"python={python}"], check=True)
