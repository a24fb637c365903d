from vllm.utils import cpu_resource_utils


def headroom():
    found = cpu_resource_utils.get_cgroup_memory_limit()
    limit, usage = found
    return None if limit is None else limit - usage
