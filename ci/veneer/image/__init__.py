"""References, manifests, layers and facts about a base: values and pure functions."""
