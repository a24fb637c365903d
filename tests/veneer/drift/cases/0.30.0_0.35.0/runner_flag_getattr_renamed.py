from vllm.v1 import kv_cache_interface as interface

if hasattr(interface, "KVCacheGroupSpec"):
    Group = interface.KVCacheGroupSpec
else:
    Group = interface.KVCacheGroup
