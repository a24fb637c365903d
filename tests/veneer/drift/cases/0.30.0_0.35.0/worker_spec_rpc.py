from vllm import LLM


def specs(llm: LLM):
    return llm.collective_rpc("get_kv_cache_spec")
