"""The numbers of Proof of Compute. No vLLM and no HTTP; only `tensors` needs torch."""
