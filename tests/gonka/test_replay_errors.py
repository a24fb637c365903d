"""What a real server answers to replays that are malformed or that it cannot make."""

import pytest
from expected_logprobs import EOS, tokenizer
from validator import ask, enforcing, refusal

VOCABULARY = 258


@pytest.mark.live
@pytest.mark.parametrize("stream", [False, True])
def test_an_id_outside_the_vocabulary_counts_against_the_executor(server, stream):
    for token in (2**31 - 1, 2**31, 2**64, "token_id:99999999", "9" * 5000):
        assert refusal(server, enforced_tokens=enforcing([40, token]), stream=stream) == "enforced_tokens"
    assert ask(server, max_tokens=1, enforced_tokens=enforcing([40])).ids == [40]


def test_the_vocabulary_ends_where_the_models_does(server):
    assert refusal(server, enforced_tokens=enforcing([VOCABULARY])) == "enforced_tokens"
    last = VOCABULARY - 1
    assert ask(server, enforced_tokens=enforcing([last, "token_id:40", "0041"])).ids == [last, 40, 41, EOS]


def test_signs_spaces_and_other_scripts_are_text(server, models):
    texts = ["-1", "+7", " 7", "7 ", "7\n", "1_0", "1.0", "٣", "７", "²", "token_id:-1", "token_id:"]  # noqa: RUF001
    expected = [tokenizer(models["tiny"]).encode(text)[0] for text in texts]
    assert ask(server, max_tokens=len(texts), enforced_tokens=enforcing(texts)).ids == expected


@pytest.mark.live
def test_other_refusals_let_the_executor_pass(server):
    room = server.get("/v1/models").json()["data"][0]["max_model_len"]
    refusals = [
        ({"enforced_tokens": {"tokens": []}}, "enforced_tokens.tokens"),
        ({"enforced_tokens": {"tokens": None}}, "enforced_tokens.tokens"),
        ({"enforced_tokens": ["40"]}, "enforced_tokens.tokens"),
        ({"enforced_tokens": {"tokens": [{"token": 40}]}}, "enforced_tokens.tokens[0].token"),
        ({"enforced_tokens": enforcing([40, ""])}, "enforced_tokens.tokens[1].token"),
        ({"enforced_tokens": enforcing(["\ud800"])}, "enforced_tokens.tokens[0].token"),
        (
            {"enforced_tokens": {"tokens": [{"token": "40", "top_tokens": ["40"] * 65}]}},
            "enforced_tokens.tokens[0].top_tokens",
        ),
        ({"enforced_tokens": enforcing([40] * max(room + 1, 200_000))}, "enforced_tokens.tokens"),
        # It fits the model, but not behind the prompt.
        ({"enforced_tokens": enforcing([40] * room), "max_tokens": None}, "max_tokens"),
        ({"enforced_tokens": enforcing([40]), "use_beam_search": True}, "use_beam_search"),
        ({"enforced_str": 40}, "enforced_str"),
        ({"logprobs_mode": "raw_logits"}, "logprobs_mode"),
        ({"logprobs_mode": ["raw_logprobs"]}, "logprobs_mode"),
    ]
    assert [refusal(server, **fields) for fields, _ in refusals] == [param for _, param in refusals]
    assert ask(server, max_tokens=1, enforced_tokens=enforcing([40])).ids == [40]


def test_an_id_is_not_judged_for_a_model_that_is_not_served(server):
    body = server.chat_body(model="another/model", enforced_tokens=enforcing([VOCABULARY]))
    assert server.post("/v1/chat/completions", body).status_code == 404


def test_a_client_cannot_pass_unchecked_ids_to_the_engine(server):
    assert refusal(server, vllm_xargs={"gonka_enforced_ids": [VOCABULARY]}) == "vllm_xargs"
    assert ask(server, enforced_tokens=enforcing([40]), vllm_xargs={"other": 1}).ids == [40, EOS]
