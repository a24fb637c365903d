from vllm.v1.engine.utils import launch_core_engines


def launch(config, executor, addresses):
    return launch_core_engines(config, executor, False, addresses)
