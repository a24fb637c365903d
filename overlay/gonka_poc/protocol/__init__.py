"""The numbers of Proof of Compute. No vLLM and no HTTP; only what runs on the model's device needs torch."""
