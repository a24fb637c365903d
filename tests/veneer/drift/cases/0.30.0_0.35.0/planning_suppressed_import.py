import contextlib

with contextlib.suppress(ImportError):
    from vllm.v1.core.kv_cache_utils import get_kv_cache_configs
with contextlib.suppress(ImportError):
    from vllm.v1.core.kv_cache_planning import get_kv_cache_configs

PLAN = get_kv_cache_configs
