from vllm.model_executor.model_loader.default_loader import DefaultModelLoader


class SortedLoader(DefaultModelLoader):
    def _prepare_weights(self, *args, **kwargs):
        folder, files, safetensors = super()._prepare_weights(*args, **kwargs)
        return folder, sorted(files), safetensors
