"""Gonka's Proof of Compute runner and sampler patches for vLLM."""
