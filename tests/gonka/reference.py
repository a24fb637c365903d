"""Artifacts computed with transformers, in float32, by code that shares nothing with the overlay.

    reference.py --model DIR --block-hash B --public-key P --seq-len L --nonces 0 1 2

prints {"artifacts": [{"nonce", "vector_b64", "vector"}, ...]}.
"""

import argparse
import base64
import hashlib
import json

import numpy as np
import torch
from transformers import AutoModelForCausalLM


def digest_words(text):
    return np.frombuffer(hashlib.sha256(text.encode()).digest(), ">u4").astype(np.uint32)


def scores(count, seed, first_key=0):
    u32 = np.uint32
    a = (np.arange(count, dtype=u32) + u32(first_key)) * u32(0xCC9E2D51)
    b = u32(seed) ^ ((a << u32(15) | a >> u32(17)) * u32(0x1B873593))
    b = (b << u32(13) | b >> u32(19)) * u32(5) + u32(0xE6546B64)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        b = (b ^ b >> u32(shift)) * u32(factor)
    return b


def gaussian(count, seed):
    first, second = np.split(scores(count + count % 2, seed).astype(np.float32).astype(np.float64) / 2**32, 2)
    points = np.sqrt(-2 * np.log(first.clip(1e-10))) * np.exp(2j * np.pi * second)
    return torch.tensor(np.concatenate([points.real, points.imag])[:count], dtype=torch.float32)


def mirrored(x, text):
    v = torch.nn.functional.normalize(gaussian(x.shape[-1], digest_words(text)[0]), dim=0)
    return x - 2 * (x @ v)[..., None] * v


def seeded_input(text, count, stronger_rng):
    if not stronger_rng:
        return gaussian(count, digest_words(text)[0])
    size = -(-count // 8)
    lengths = [min(size, count - start) for start in range(0, count, size)]
    return torch.cat([gaussian(length, word) for length, word in zip(lengths, digest_words(text), strict=False)])


class Reference:
    def __init__(self, folder, reflected=True):
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).base_model
        self.reflected = reflected

    def hidden_states(self, block_hash, inputs):
        # transformers adds the residual inside the layer; a reflection is linear, so reflecting the sum is the same.
        hooks = [
            layer.register_forward_hook(lambda _, __, out, i=i: mirrored(out, f"{block_hash}_layer_{i}_householder"))
            for i, layer in enumerate(self.model.layers if self.reflected else [])
        ]
        try:
            with torch.no_grad():
                return self.model(inputs_embeds=inputs[None], use_cache=False).last_hidden_state[0]
        finally:
            for hook in hooks:
                hook.remove()

    def vector(self, block_hash, public_key, nonce, seq_len, k_dim=12, stronger_rng=False):
        stem, width = f"{block_hash}_{public_key}_nonce", self.model.config.hidden_size
        inputs = seeded_input(f"{stem}{nonce}", seq_len * width, stronger_rng).view(seq_len, width)
        hidden = self.hidden_states(block_hash, inputs)[-1]
        *smaller, kth = np.argsort(scores(width, digest_words(f"{stem}_{nonce}_pick_{k_dim}")[0]))[:k_dim].tolist()
        x = hidden[[*sorted(smaller), kth]]
        for step in range(k_dim - 1):
            x = mirrored(x, f"{stem}_{nonce}_haar_hh_{k_dim}_{step}")
        return (x / x.norm()).numpy()

    def artifacts(self, block_hash, public_key, nonces, seq_len, **options):
        vectors = {n: self.vector(block_hash, public_key, n, seq_len, **options).astype("<f2") for n in nonces}
        return [
            {"nonce": n, "vector_b64": base64.b64encode(vector.tobytes()).decode(), "vector": vector.tolist()}
            for n, vector in vectors.items()
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--model", "--block-hash", "--public-key"):
        parser.add_argument(name, required=True)
    parser.add_argument("--seq-len", type=int, required=True)
    parser.add_argument("--nonces", type=int, nargs="+", required=True)
    parser.add_argument("--k-dim", type=int, default=12)
    parser.add_argument("--stronger-rng", action="store_true")
    options = vars(parser.parse_args())
    print(json.dumps({"artifacts": Reference(options.pop("model")).artifacts(**options)}))


if __name__ == "__main__":
    main()
