"""The protocol's 32-bit hash, for Python integers and for int64 arrays of numpy or torch."""

from typing import Any, TypeVar

Keys = TypeVar("Keys")

MASK = 0xFFFFFFFF


def _times(x: Any, factor: int) -> Any:
    # The factor's signed twin is equal modulo 2**32, and keeps the product inside int64.
    return (x * (factor - (1 << 32) if factor >> 31 else factor)) & MASK


def _rotate_left(x: Any, bits: int) -> Any:
    return ((x << bits) & MASK) | (x >> (32 - bits))


def hash32(keys: Keys, seed: Any) -> Keys:
    """MurmurHash3 of one word *without* its length step. That omission is consensus."""
    x = _times(_rotate_left(_times(keys, 0xCC9E2D51), 15), 0x1B873593)
    x = (_rotate_left(x ^ seed, 13) * 5 + 0xE6546B64) & MASK
    x = _times(x ^ (x >> 16), 0x85EBCA6B)
    x = _times(x ^ (x >> 13), 0xC2B2AE35)
    hashed: Keys = x ^ (x >> 16)
    return hashed
