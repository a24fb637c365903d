"""What the protocol does differently from model to model."""

from collections.abc import Mapping
from types import MappingProxyType

# Where the reflected decoder layers are, by the checkpoint's architecture; None for no reflections at all.
# This is consensus. It is pinned so that vLLM cannot change it by moving an attribute.
REFLECTED_LAYERS: Mapping[str, str | None] = MappingProxyType(
    {
        "DeepseekV4ForCausalLM": "model.layers",
        "MiniMaxM2ForCausalLM": "model.layers",
        "Qwen3ForCausalLM": "model.layers",
        "Qwen3MoeForCausalLM": "model.layers",
        "Glm5NextForConditionalGeneration": None,
        "KimiK25ForConditionalGeneration": None,
    }
)

# The network's rule for any other architecture: the first of these that exists, or no reflections.
LAYER_SEARCH_ORDER = ("model.layers", "transformer.h", "layers")

# The decode scheme also reflects the language model inside a multimodal wrapper.
DECODE_LAYER_SEARCH_ORDER = (*LAYER_SEARCH_ORDER, "language_model.model.layers")


def takes_pseudo_token_ids(model_type: str) -> bool:
    return model_type == "deepseek_v4"
