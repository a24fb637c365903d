def reset(llm):
    return llm.collective_rpc("reset_mm_cache")
