"""The decode scheme with transformers, in float32, by code that shares nothing with the overlay.

It keeps no KV cache: every position of a nonce is computed anew, in one pass.
"""

import contextlib
import functools

import numpy as np
import torch
from reference import Reference, digest_words, gaussian, scores
from sympy import prime

torch.set_num_threads(1)  # for passes this small, threads only wait for each other


@functools.cache
def recipe_codebook(dtype=torch.float32):
    def radical_inverse(number, base):
        digits = np.base_repr(number, base) if base <= 16 else None
        return int(digits[::-1], base) / base ** len(digits) if digits else number / base

    def unit(rows):
        return rows / (torch.linalg.vector_norm(rows, dim=1)[:, None] + 1e-8)

    start = [[radical_inverse(i + 1, prime(d % 16 + 1)) for d in range(256)] for i in range(16)]
    table = torch.nn.Parameter(unit(torch.tensor(start, dtype=dtype).logit(eps=0.01)))
    adam = torch.optim.Adam([table], lr=0.05)
    for _ in range(500):
        adam.zero_grad()
        (2 / (torch.pdist(unit(table)) ** 2 + 1e-8)).sum().backward()
        adam.step()
    return unit(table).detach()


def hashed(key, seed):
    return int(scores(1, seed, first_key=key % 2**32)[0])


def experts_of(block_hash, nonce, gate, step, experts=8, chosen=2):
    start = hashed(step, digest_words(f"{block_hash}_n{nonce}_route_layer_{gate}")[0])
    return [(start + rank) % experts for rank in range(chosen)]


class DecodeReference(Reference):
    def __init__(self, folder, routed=True, **options):
        super().__init__(folder, **options)
        self.gates = [layer.mlp.gate for layer in self.model.layers if routed and hasattr(layer.mlp, "gate")]
        for gate in self.gates:  # now its logits are the first columns of its input
            gate.weight.data = torch.eye(*gate.weight.shape)

    @contextlib.contextmanager
    def seeded_routing(self, block_hash, nonce, step_of_position):
        chosen = self.model.config.num_experts_per_tok
        with contextlib.ExitStack() as hooks:
            for number, gate in enumerate(self.gates):
                experts, width = gate.weight.shape
                logits = torch.full((len(step_of_position), width), -10000.0)
                for position, step in enumerate(step_of_position):
                    for rank, expert in enumerate(experts_of(block_hash, nonce, number, step, experts, chosen)):
                        logits[position, expert] = 100 + chosen - rank
                hooks.enter_context(gate.register_forward_pre_hook(lambda _, args, x=logits: (x, *args[1:])))
            yield

    def scores_along(self, block_hash, public_key, nonce, seq_len, previous_points):
        """The 16 scores at step 0, and at the step after each of these points."""
        width, base = self.model.config.hidden_size, digest_words(f"{block_hash}_{public_key}_nonce{nonce}")[0]
        keys = [point * 0x9E3779B1 + step * 0x85EBCA77 for step, point in enumerate(previous_points, 1)]
        inputs = [gaussian(seq_len * width, base), *(gaussian(width, hashed(key + 0x0D, base)) for key in keys)]
        with self.seeded_routing(block_hash, nonce, [0] * seq_len + list(range(1, len(keys) + 1))):
            states = self.hidden_states(block_hash, torch.cat(inputs).view(-1, width))[seq_len - 1 :]
        first_pick = digest_words(f"{block_hash}_{public_key}_nonce_{nonce}_pick_256_decode0")[0]
        rows = []
        for state, pick_seed in zip(states, [first_pick, *(hashed(key + 0x91, base) for key in keys)], strict=True):
            *smaller, last = np.argsort(scores(width, pick_seed))[:256].tolist()
            picked = state[[*sorted(smaller), last]]
            rows.append(recipe_codebook() @ (picked / picked.norm()))
        return torch.stack(rows)

    def margins(self, block_hash, public_key, artifact, seq_len):
        points = artifact["k_points_steps"]
        rows = self.scores_along(block_hash, public_key, artifact["nonce"], seq_len, points[:-1])
        return rows.max(dim=1).values - rows[range(len(points)), points]

    def artifacts(self, block_hash, public_key, nonces, seq_len, steps):
        found = []
        for nonce in nonces:
            points = []
            while len(points) <= steps:
                rows = self.scores_along(block_hash, public_key, nonce, seq_len, points)
                points.append(int(rows[-1].argmax()))
            if rows.isfinite().all():
                found.append({"nonce": nonce, "vector_b64": "", "k_points_steps": points})
        return found
