"""A grammar masks a replay while its tokens fit, and gives way when one does not."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from configurations import GRAMMAR_BACKENDS
from expected_logprobs import EOS, assert_true_logprobs, tokenizer
from validator import RAW, REMOVED, ask, similarities

# Each position leaves a choice, so every backend gives the same masks.
PATTERN = {"structured_outputs": {"regex": "[a-f][a-f][0-9][0-9]"}}
LETTERS, DIGITS, END = "abcdef", "0123456789", None
REPLAYS = {
    "ab12": [LETTERS, LETTERS, DIGITS, DIGITS, END],
    "Xab12": [LETTERS],
    "abX12ab": [LETTERS, LETTERS, DIGITS],
    "ab12abab": [LETTERS, LETTERS, DIGITS, DIGITS, END],
    "ab": [LETTERS, LETTERS, DIGITS],
}
SCHEMA = {
    "type": "object",
    "properties": {"sure": {"type": "boolean"}},
    "required": ["sure"],
    "additionalProperties": False,
}
# Without reasoning, a grammar holds from the first token.
JSON = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}
JSON |= {"include_reasoning": False, "logprobs_mode": RAW}


@pytest.mark.on("default", "stress", *GRAMMAR_BACKENDS)
def test_masks_hold_up_to_the_token_that_breaks_the_grammar(server, models):
    folder = models[server.configuration.model]
    encode = tokenizer(folder).encode
    fields = PATTERN | {"logprobs_mode": RAW, "include_reasoning": False}
    with ThreadPoolExecutor(len(REPLAYS) + 1) as pool:
        # It stops short of the end-of-sequence id, which stock vLLM 0.30 fails on with outlines.
        free = pool.submit(ask, server, max_tokens=4, **fields)
        answers = list(pool.map(lambda text: ask(server, enforced_str=text, **fields), REPLAYS))

    def assert_masked(answer, masks):
        assert_true_logprobs(folder, answer, fields, [[EOS] if mask is END else encode(mask) for mask in masks])

    for answer, (text, masks) in zip(answers, REPLAYS.items(), strict=True):
        assert (answer.ids, answer.finish_reason) == ([*encode(text), EOS], "stop")
        assert_masked(answer, masks)
    assert_masked(free.result(), REPLAYS["ab12"])
    assert REMOVED not in free.result().logprobs


@pytest.mark.live
def test_an_answer_under_a_schema_passes_its_replay(server):
    stored = ask(server, "Are you sure? Answer in JSON.", 24, **JSON)
    replay = ask(server, "Are you sure? Answer in JSON.", 24, enforced_tokens=stored.enforced(), seed=8, **JSON)
    assert min(similarities(stored, replay)) > 0.99
    assert REMOVED not in replay.logprobs and any(REMOVED in top.values() for top in replay.tops)


@pytest.mark.live
def test_tokens_that_break_a_schema_are_emitted(server):
    text = json.dumps({"sure": "no idea"})
    answer = ask(server, max_tokens=24, enforced_str=text, **JSON)
    assert answer.finish_reason == "stop"
    assert answer.logprobs.count(REMOVED) == 1
    after = answer.tops[answer.logprobs.index(REMOVED) + 1 :]
    assert after and not any(REMOVED in top.values() for top in after)
