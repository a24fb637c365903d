from vllm.utils.cpu_resource_utils import get_cgroup_memory_limit


def limit():
    found = get_cgroup_memory_limit()
    if isinstance(found, tuple):
        return found[0]
    return found
