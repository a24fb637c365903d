"""With MiniMax-M2's reasoning and tool parsers, every token keeps its logprobs."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from expected_logprobs import EOS, assert_true_logprobs, tokenizer
from validator import RAW, REMOVED, ask, enforcing

pytestmark = pytest.mark.on("parsers")

CALL = '<minimax:tool_call><invoke name="f"><parameter name="x">1</parameter></invoke></minimax:tool_call>'
PARAMETERS = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": PARAMETERS}}]


@pytest.fixture
def encode(models):
    return tokenizer(models["reasoner"]).encode


def test_reasoning_and_tool_call_tokens_have_logprobs(server, encode):
    text = f"hm</think>ok{CALL}"
    cases = list(itertools.product([False, True], repeat=3))

    def replay(case):
        fields = dict(zip(("stream", "include_reasoning", "return_token_ids"), case, strict=True))
        return ask(server, max_tokens=100, enforced_str=text, tools=TOOLS, **fields)

    with ThreadPoolExecutor(len(cases)) as pool:
        answers = list(pool.map(replay, cases))
    for (_, with_reasoning, with_ids), answer in zip(cases, answers, strict=True):
        assert answer.ids == [*encode(text), EOS]
        assert (answer.token_ids, bool(answer.prompt)) == (answer.ids if with_ids else [], with_ids)
        assert (answer.text("reasoning"), answer.text()) == ("hm" if with_reasoning else "", "ok")
        calls = [call["function"] for message in answer.messages for call in message.get("tool_calls") or []]
        assert json.loads("".join(call.get("arguments") or "" for call in calls)) == {"x": 1}
        assert answer.finish_reason == "tool_calls"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("tool_choice", ["required", {"type": "function", "function": {"name": "f"}}])
def test_a_demanded_tool_call_gives_way(server, encode, tool_choice, stream):
    text = "a</think>}no"
    answer = ask(server, enforced_str=text, tools=TOOLS, tool_choice=tool_choice, stream=stream)
    assert answer.ids == [*encode(text), EOS]
    assert answer.logprobs.count(REMOVED) == 1


def test_a_grammar_waits_for_the_end_of_the_reasoning(server, encode):
    answer = ask(server, enforced_str="XY</think>aXY", structured_outputs={"regex": "[a-f][a-f]"})
    assert [logprob == REMOVED for logprob in answer.logprobs] == [False] * 4 + [True] + [False] * 2


def test_an_explicit_server_mode_is_obeyed_and_a_request_overrides_it(server, models):
    for mode, given in ((RAW, {}), ("processed_logprobs", {"logprobs_mode": "processed_logprobs"})):
        answer = ask(server, max_tokens=3, temperature=0.5, **given)
        assert_true_logprobs(models["reasoner"], answer, {"temperature": 0.5, "logprobs_mode": mode})


def test_an_id_that_only_the_model_has_is_replayed(server, models):
    padding = len(tokenizer(models["reasoner"])) + 1
    assert ask(server, enforced_tokens=enforcing([padding, 40])).ids == [padding, 40, EOS]
