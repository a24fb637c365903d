"""Following vLLM: what differs between two images, what is new upstream, and moving a project to a release."""
