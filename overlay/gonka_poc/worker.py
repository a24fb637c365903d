"""The class that MLNode names in --worker-extension-cls."""


class PoCWorkerExtension:
    """Empty, because the plugin patches the workers with or without that flag. vLLM only needs the name to resolve."""
