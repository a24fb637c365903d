from vllm.lora.request import LoRARequest


def reload(name, number, path):
    return LoRARequest(name, number, path, None, None, True)
