from vllm.utils.torch_utils import is_torch_equal_or_newer

NEW_TORCH = is_torch_equal_or_newer(target="2.12.0")
