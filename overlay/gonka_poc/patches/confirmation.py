"""Asks every process of the server whether it has its patches."""

from typing import Any

from gonka_poc.patches.declarations import PatchError
from gonka_poc.patches.installer import install

METHOD = "gonka_poc_confirm"


def confirm_engine(core: Any) -> list[str]:
    return install().confirm("engine")


def confirm_worker(worker: Any) -> list[str]:
    if not hasattr(worker.model_runner, "gonka_poc_nonces"):
        raise PatchError(f"the model runner {type(worker.model_runner).__name__} is not the one that is patched")
    return install().confirm("worker")


async def confirm_everywhere(client: Any) -> None:
    installer = install()
    installer.confirm("api")
    try:
        answers = {
            "engine": [await client.engine_core.call_utility_async(METHOD)],
            "worker": await client.collective_rpc(METHOD),
        }
    except Exception as error:
        raise PatchError(
            f"a process of the engine did not confirm its patches ({error}). "
            "If VLLM_PLUGINS is set, it must list gonka_poc."
        ) from error
    for process, confirmations in answers.items():
        if not confirmations or any(answer != installer.expected(process) for answer in confirmations):
            raise PatchError(f"the {process} process has another vLLM or another overlay; use one image on all nodes")
