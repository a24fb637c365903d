"""Once part of vllm.v1.sample.sampler."""

import logging


def announce():
    logging.getLogger(__name__).info("Using V2 Model Runner")
