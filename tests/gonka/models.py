"""The small checkpoints that tests serve. Each is written once per session, from a fixed seed."""

import json
import runpy
from pathlib import Path

RIG = Path(__file__).parents[1] / "rig"


class Models:
    """`models["tiny"]` is the folder of the checkpoint that `write_tiny` makes."""

    def __init__(self, folder):
        self.folder = folder

    def __getitem__(self, name):
        path = self.folder / name
        if not path.exists():
            kit = runpy.run_path(str(RIG / "make_tiny_model.py"))
            globals()[f"write_{name}"](path, kit)
            kit["write_tokenizer"](path)
        return path


def write_tiny(path, kit):
    kit["tiny_model"]().save_pretrained(path)


def write_perturbed(path, kit):
    """What a cheat serves: the same model, with noise of a third of the weights' own size."""
    import torch

    model = kit["tiny_model"]()
    for weight in model.parameters():
        if weight.dim() > 1:
            weight.data += weight.data.std() / 3 * torch.randn_like(weight)
    model.save_pretrained(path)


def write_eagle(path, kit):
    """A one-layer draft model with the tiny model's shape and random weights."""
    from safetensors.torch import save_file
    from transformers import LlamaConfig

    config = LlamaConfig(**kit["SHAPE"] | {"num_hidden_layers": 1}, architectures=["LlamaForCausalLM"])
    model = kit["random_model"](config)
    weights = {name.removeprefix("model."): weight for name, weight in model.state_dict().items()}
    weights["fc.weight"] = weights["embed_tokens.weight"].new_zeros(config.hidden_size, 2 * config.hidden_size)
    del weights["norm.weight"], weights["layers.0.input_layernorm.weight"]
    path.mkdir()
    save_file(weights, path / "model.safetensors")
    (path / "config.json").write_text(json.dumps(config.to_dict()))
