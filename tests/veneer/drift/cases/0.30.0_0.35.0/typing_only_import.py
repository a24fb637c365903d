from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vllm.v1.worker.gpu_input_batch import InputBatch


def describe(batch: InputBatch) -> str:
    return repr(batch)
