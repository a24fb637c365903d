"""Carries the overlay's own values to the engine in `SamplingParams.extra_args`, where clients can write too.

A key that starts with `gonka_` must hold a `Private`, which no JSON can spell. The engine gets the bare value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vllm.exceptions import VLLMValidationError

RESERVED_PREFIX = "gonka_"


@dataclass(frozen=True)
class Private:
    value: Any


def process_inputs(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    request = original(*args, **kwargs)
    params = request.sampling_params
    if params is not None and params.extra_args:
        for key, value in params.extra_args.items():
            if key.startswith(RESERVED_PREFIX) and not isinstance(value, Private):
                message = f"Extra arguments that start with {RESERVED_PREFIX!r} are reserved; remove {key!r}"
                raise VLLMValidationError(message, parameter="vllm_xargs")
        params.extra_args = {k: v.value if isinstance(v, Private) else v for k, v in params.extra_args.items()}
    return request
