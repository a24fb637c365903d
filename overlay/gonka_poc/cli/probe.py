"""`gonka-poc probe`: whether a server is healthy and has the overlay. Both routes stay open during a round."""

import argparse

from gonka_poc.cli.client import POC, Client
from gonka_poc.cli.outcome import FAILED, PASSED, CheckFailed, expect


def check_overlay(client: Client) -> str:
    health = client.call("/health")
    expect(health.status == 200, str(health))
    answer = client.call(f"{POC}/versions")
    expect(
        answer.status != 404,
        "the server runs without the overlay. If VLLM_PLUGINS is set it must list gonka_poc, "
        "and VLLM_USE_RUST_FRONTEND must not be set",
    )
    versions = answer.json()
    is_live = isinstance(versions, dict) and versions.get("poc_validation_inference") is True
    expect(is_live and "gonka_poc_version" in versions, f"the overlay is not live: {answer}")
    trial = " (on trial)" if versions.get("vllm_on_trial") else ""
    return f"gonka-poc {versions['gonka_poc_version']} on vLLM {versions.get('vllm_version')}{trial}"


def run(options: argparse.Namespace) -> int:
    try:
        print(f"ready: {check_overlay(Client(options.url, options.timeout))}")
    except CheckFailed as failure:
        print(f"not ready: {failure}")
        return FAILED
    return PASSED
