import functools
import logging

from vllm.v1.core import kv_cache_utils


def traced(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        logging.info("calling %s", function.__name__)
        return function(*args, **kwargs)

    return wrapper


for name in ("get_request_block_hasher", "get_kv_cache_configs"):
    setattr(kv_cache_utils, name, traced(getattr(kv_cache_utils, name)))
