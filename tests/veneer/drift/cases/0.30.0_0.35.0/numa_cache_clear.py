from vllm.utils.numa_utils import get_auto_numa_nodes


def rescan():
    get_auto_numa_nodes.cache_clear()
    return get_auto_numa_nodes()
