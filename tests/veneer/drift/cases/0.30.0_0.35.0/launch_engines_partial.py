from functools import partial

from vllm.v1.engine import utils

launch_quietly = partial(utils.launch_core_engines, log_stats=False)
