"""Starts and stops a real server: on the CPU rig or, with TEST_ON_GPU=1, on the GPU."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys

import requests
from client import Server, wait_until
from models import RIG

START_LIMIT_SEC = 900
SERVED_NAME = "tiny/model"

ON_GPU = os.environ.get("TEST_ON_GPU") == "1"
GPU_ENV = {
    "VLLM_GPU_SYNC_CHECK": "error",  # vLLM then fails any step in which the host waits for the device
    "TRITON_F32_DEFAULT": "ieee",  # else float32 products are rounded to TF32
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


class StartFailed(Exception):
    def __init__(self, status, log):
        super().__init__(f"the server exited with status {status}:\n{log[-8000:]}")
        self.status, self.log = status, log


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def on_the_rig(*command):
    return ["sh", "-c", '. "$0" && exec "$@"', RIG / "env.sh", *command]


def on_the_gpu(*command):
    """Always compiled and graph-captured, as hosts run it."""
    more = shlex.split(os.environ.get("TEST_SERVER_ARGS", ""))
    variables = [f"{name}={value}" for name, value in GPU_ENV.items()]
    return ["env", *variables, *(part for part in command if part != "--enforce-eager"), *more]


def command_line(configuration, models, port):
    options = {
        "--model": models[configuration.model],
        "--served-model-name": SERVED_NAME,
        "--host": "127.0.0.1",
        "--port": port,
        "--dtype": configuration.dtype,
        "--max-num-seqs": configuration.slots,
        "--max-num-batched-tokens": configuration.token_budget,
        "--max-model-len": configuration.max_model_len,
        "--api-key": configuration.api_key,
    }
    flags = [str(part) for option in options.items() if option[1] is not None for part in option]
    args = [re.sub(r"\{(\w+)\}", lambda name: str(models[name[1]]), arg) for arg in configuration.args]
    return [sys.executable, *configuration.launcher.split(), *flags, *args]


def is_healthy(server):
    if server.process.poll() is not None:
        raise StartFailed(server.process.returncode, server.log())
    try:
        return server.get("/health").status_code == 200
    except requests.ConnectionError:
        return False


@contextlib.contextmanager
def running(configuration, models, folder):
    """The server, once it is healthy. Raises StartFailed if it exits instead."""
    port = free_port()
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("GONKA_POC_", "POC_", "VLLM_"))
    }
    environment = inherited | {
        "CPU_RIG_FORK": str(int(configuration.fork)),
        "CPU_RIG_TRACE": str(folder / "steps.jsonl"),
        "HF_HUB_OFFLINE": "1",
        "VLLM_CACHE_ROOT": str(models.folder / "vllm-cache"),
        **configuration.env,
    }
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(
            (on_the_gpu if ON_GPU else on_the_rig)(*command_line(configuration, models, port)),
            env=environment,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    url = f"http://127.0.0.1:{port}"
    server = Server(
        url, SERVED_NAME, configuration.api_key, configuration=configuration, folder=folder, process=process
    )
    try:
        wait_until(lambda: is_healthy(server), "the server is healthy", START_LIMIT_SEC)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20)
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
