"""Everything that touches vLLM. The `vllm-patches*.toml` files here declare each patch."""
