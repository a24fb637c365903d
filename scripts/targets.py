"""Print the vLLM releases that veneer.toml names, oldest first. Runs before anything is installed."""

import json
import re
import sys
import tomllib
from pathlib import Path

config = tomllib.loads((Path(__file__).parents[1] / "veneer.toml").read_text("utf-8-sig"))
releases = {target["vllm"] for target in config["target"]}
ordered = sorted(releases, key=lambda release: [int(number) for number in re.findall(r"\d+", release)])
print(json.dumps(ordered) if "--json" in sys.argv else " ".join(ordered))
