"""Print the vLLM releases of veneer.toml, oldest first and less previews. Runs before anything is installed."""

import json
import re
import sys
import tomllib
from pathlib import Path

config = tomllib.loads((Path(__file__).parents[1] / "veneer.toml").read_text("utf-8-sig"))
releases = {target["vllm"] for target in config["target"] if not target.get("wheels")}
ordered = sorted(releases, key=lambda release: [int(number) for number in re.findall(r"\d+", release)])
print(json.dumps(ordered) if "--json" in sys.argv else " ".join(ordered))
