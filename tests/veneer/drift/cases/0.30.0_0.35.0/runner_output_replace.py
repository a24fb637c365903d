import dataclasses

from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT


def placeholder(ids):
    index = {name: i for i, name in enumerate(ids)}
    return dataclasses.replace(EMPTY_MODEL_RUNNER_OUTPUT, req_ids=ids, req_id_to_index=index)
