"""The paths that need vLLM's API key, beside those that vLLM guards itself."""

import os


def private_paths() -> tuple[str, ...]:
    listed = os.environ.get("PRIVATE_PATHS", "/metrics")
    return tuple(path.strip() for path in listed.split(",") if path.strip())
