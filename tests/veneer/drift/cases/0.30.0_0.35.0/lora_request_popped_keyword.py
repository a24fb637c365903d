from vllm.lora.request import LoRARequest


def adapter(name, number, path):
    options = {"lora_path": path, "tensorizer_config_dict": None}
    if "tensorizer_config_dict" not in LoRARequest.__struct_fields__:
        options.pop("tensorizer_config_dict")
    return LoRARequest(name, number, **options)
