"""What consumers get from a lock: Kubernetes manifests, a Compose file, policies and the foundry's block."""
