"""Logprobs computed with transformers, in float32, by code that shares nothing with vLLM or the overlay."""

import functools

import torch
import transformers
from validator import PROCESSED, REMOVED, Answer

TOLERANCE = 0.001
EOS = 0


@functools.cache
def _model(folder):
    torch.set_num_threads(1)  # threads that spin while they wait would starve the server
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@functools.cache
def tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


def _processed(logits, prompt, output, fields):
    history, scores = torch.tensor([prompt + output]), logits[None].clone()
    for token, bias in fields.get("logit_bias", {}).items():
        scores[0, int(token)] += bias
    if len(output) < fields.get("min_tokens", 0):
        scores[0, EOS] = -torch.inf
    scores = transformers.RepetitionPenaltyLogitsProcessor(fields.get("repetition_penalty", 1.0))(history, scores)
    counts = torch.bincount(torch.tensor(output, dtype=torch.long), minlength=len(logits))
    scores = scores - fields.get("frequency_penalty", 0) * counts - fields.get("presence_penalty", 0) * (counts > 0)
    if fields.get("temperature") != 0:
        for name, warper in (
            ("temperature", transformers.TemperatureLogitsWarper),
            ("min_p", transformers.MinPLogitsWarper),
            ("top_k", transformers.TopKLogitsWarper),
            ("top_p", transformers.TopPLogitsWarper),
        ):
            if name in fields:
                scores = warper(fields[name])(history, scores)
    return scores[0]


def _scores(logits, prompt, output, fields, allowed=None):
    mode = fields.get("logprobs_mode", PROCESSED)
    if allowed is not None:
        logits = logits.masked_fill(~torch.isin(torch.arange(len(logits)), torch.tensor(allowed)), -torch.inf)
    if mode.startswith("processed"):
        logits = _processed(logits, prompt, output, fields)
    return (logits if mode.endswith("logits") else logits.log_softmax(-1)).clamp(min=REMOVED)


@torch.no_grad()
def assert_true_logprobs(folder, answer, fields, allowed=()):
    """Each list is the emitted token and then the most likely others, with their values. Returns the largest error.

    `allowed` has, for the first positions, the ids that a grammar leaves, or None.
    """
    assert answer.ids
    logits = _model(folder)(torch.tensor([answer.prompt + answer.ids])).logits[0, len(answer.prompt) - 1 :]
    errors = []
    for index, (token, logprob, top) in enumerate(zip(answer.ids, answer.logprobs, answer.tops, strict=True)):
        mask = allowed[index] if index < len(allowed) else None
        expected = _scores(logits[index], answer.prompt, answer.ids[:index], fields, mask)
        others = torch.cat([expected[:token], expected[token + 1 :]]).topk(4).values
        assert next(iter(top)) == str(token) and top[str(token)] == logprob
        reported = torch.tensor(list(top.values()))
        for wanted in (expected[[int(token) for token in top]], torch.cat([expected[[token]], others])):
            errors.append(float((reported - wanted).abs().max()))
            assert errors[-1] < TOLERANCE, f"position {index}: {top}, but expected {wanted.tolist()}"
    return max(errors)


@torch.no_grad()
def executed(folder, prompt, length, fields):
    """The answer that a host with this checkpoint would store."""
    generator, answer = torch.Generator().manual_seed(0), Answer(prompt=prompt)
    for _ in range(length):
        logits = _model(folder)(torch.tensor([prompt + answer.ids]), logits_to_keep=1).logits[0, -1]
        token = int(_processed(logits, prompt, answer.ids, fields).softmax(-1).multinomial(1, generator=generator))
        scores = _scores(logits, prompt, answer.ids, fields)
        listed = list(dict.fromkeys([token, *scores.topk(5).indices.tolist()]))[:5]
        top = [{"token": str(other), "logprob": float(scores[other])} for other in listed]
        answer.positions.append(top[0] | {"top_logprobs": top})
    return answer
