from unittest import mock


def without_env_setup():
    return mock.patch("vllm.entrypoints.serve.utils.api_utils.cli_env_setup")
