from vllm.config import KVEventsConfig


def events(topic):
    config = KVEventsConfig(enable_kv_cache_events=True, publisher="zmq", topic=topic)
    return config, config.endpoint, config.hwm
