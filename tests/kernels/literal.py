"""The protocol in PyTorch, one nonce at a time and step by step as it is specified. Shares nothing with the overlay."""

import hashlib
import math
import struct

import torch

WORD = 0xFFFFFFFF


def words(text):
    return struct.unpack(">8I", hashlib.sha256(text.encode()).digest())


def rotate_left(x, bits):
    return ((x << bits) | (x >> (32 - bits))) & WORD


def hashes(count, seed, device):
    a = torch.arange(count, device=device) * 0xCC9E2D51 & WORD
    a = rotate_left(a, 15) * 0x1B873593 & WORD
    b = rotate_left(a ^ seed, 13) * 5 + 0xE6546B64 & WORD
    c = (b ^ b >> 16) * 0x85EBCA6B & WORD
    d = (c ^ c >> 13) * 0xC2B2AE35 & WORD
    return d ^ d >> 16


def normal(seed, count, device):
    first, second = (hashes(count + count % 2, seed, device).float() / 2**32).chunk(2)
    radius, angle = torch.sqrt(-2 * torch.log(first.clamp(min=1e-10))), 2 * math.pi * second
    return torch.cat([radius * torch.cos(angle), radius * torch.sin(angle)])[:count]


def seeded_input(text, seq_len, hidden_size, stronger_rng, device):
    count = seq_len * hidden_size
    if not stronger_rng:
        return normal(words(text)[0], count, device).view(seq_len, hidden_size)
    size = math.ceil(count / 8)
    pieces = [normal(w, min(size, count - j * size), device) for j, w in enumerate(words(text)) if j * size < count]
    return torch.cat(pieces).view(seq_len, hidden_size)


def reflect(x, v):
    v = v.to(x.dtype)
    return x - 2 * (x * v).sum(dim=-1, keepdim=True) * v


def vector(hidden, pick_seed, rotation_seeds):
    k_dim, h = len(rotation_seeds) + 1, hidden.float()
    by_score = hashes(len(h), pick_seed, h.device).topk(k_dim, largest=False).indices
    x = (h / (h.norm() + 1e-8))[torch.cat([by_score[:-1].sort().values, by_score[-1:]])]
    for seed in rotation_seeds:
        z = normal(seed, k_dim, h.device)
        x = reflect(x, z / (z.norm() + 1e-30))
    return (x / (x.norm() + 1e-8)).half().cpu()
