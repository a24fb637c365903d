import logging


class Watch(logging.Handler):
    chunked = True

    def emit(self, record):
        if record.getMessage().startswith("Disabling chunked prefill: model has non-causal"):
            self.chunked = False


logging.getLogger("vllm").addHandler(Watch())
