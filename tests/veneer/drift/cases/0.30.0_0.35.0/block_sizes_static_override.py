from vllm.v1.attention.backends.triton_attn import TritonAttentionBackend


class FixedBlocks(TritonAttentionBackend):
    @staticmethod
    def get_supported_kernel_block_sizes():
        return [64]
