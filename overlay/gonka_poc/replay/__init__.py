"""Inference validation, as far as it needs neither vLLM nor HTTP."""
