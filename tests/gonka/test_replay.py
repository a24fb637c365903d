"""Enforced tokens and logprobs modes on the real engine, against transformers."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from client import wait_until
from expected_logprobs import EOS, assert_true_logprobs, executed, tokenizer
from validator import PROCESSED, RAW, REMOVED, ask, ask_all, enforcing, similarities

both = pytest.mark.on("default", "stress")

SAMPLINGS = {
    "temperature": {"temperature": 0.7},
    "top-k": {"temperature": 1.3, "top_k": 3},
    "top-p": {"temperature": 0.8, "top_p": 0.6},
    "penalties": {"repetition_penalty": 1.4, "frequency_penalty": 0.6, "presence_penalty": 0.3},
    "greedy": {"temperature": 0, "top_k": 2, "frequency_penalty": 0.5, "min_tokens": 4},
    "all": {
        "temperature": 0.9,
        "top_k": 40,
        "top_p": 0.9,
        "min_p": 0.05,
        "logit_bias": {"9": 3},
        "presence_penalty": 1,
    },
}


def some_ids(seed, length):
    """Few different ones, so that penalties have repeats to act on."""
    generator = random.Random(seed)
    return generator.choices(generator.sample(range(2, 258), 5), k=length)


def at_once(call, cases):
    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(call, cases))


@pytest.mark.rig
def test_replayed_logprobs_are_true_in_both_modes_within_one_batch(server, models, record_property):
    cases = [sampling | {"logprobs_mode": mode} for sampling in SAMPLINGS.values() for mode in (RAW, PROCESSED)]
    steps_before = len(server.steps())

    def replay(number):
        ids = some_ids(number, 12)
        answer = ask(server, enforced_tokens=enforcing(ids), stream=number % 3 == 0, **cases[number])
        assert answer.ids == answer.token_ids == ids
        return answer

    answers = at_once(replay, range(len(cases)))
    errors = [assert_true_logprobs(models["tiny"], *pair) for pair in zip(answers, cases, strict=True)]
    record_property("largest_error", max(errors))
    assert any(REMOVED in answer.logprobs for answer in answers)
    assert max(map(len, server.steps()[steps_before:])) > len(SAMPLINGS), "the modes never shared a batch"


@both
def test_enforced_and_free_requests_share_batches(server, models):
    """Id 0 is all that the stress server's draft model proposes, so there its runs are accepted drafts."""
    ids = [9, 0, 0, 0, 0, 12, 0, 9, 9, 0, 0, 30]
    cases = [
        SAMPLINGS["top-p"] | {"enforced_tokens": enforcing(ids)},
        SAMPLINGS["top-k"] | {"logprobs_mode": RAW},
        SAMPLINGS["penalties"] | {"enforced_tokens": enforcing(ids), "logprobs_mode": RAW, "stream": True},
        SAMPLINGS["greedy"],
    ]
    answers = at_once(lambda fields: ask(server, ignore_eos=True, **fields), cases)
    for answer, fields in zip(answers, cases, strict=True):
        assert (answer.ids == ids) == ("enforced_tokens" in fields)
        assert_true_logprobs(models["tiny"], answer, fields)
    assert answers[3].logprobs == [max(top.values()) for top in answers[3].tops]
    if server.configuration.name == "stress":
        assert server.metric("vllm:spec_decode_num_accepted_tokens_total") > 0


@pytest.mark.on("stress")
def test_the_position_survives_chunked_prefill_and_preemption(server, models):
    """Four prompts fit the cache, and what they grow to does not."""
    preemptions = server.metric("vllm:num_preemptions_total")

    def replay(number):
        ids = [token for other in some_ids(number, 14) for token in (other, 0, 0)]
        fields = SAMPLINGS["penalties"] | {"logprobs_mode": (RAW, PROCESSED)[number % 2]}
        answer = ask(server, str(number) * 56, len(ids), enforced_tokens=enforcing(ids), ignore_eos=True, **fields)
        assert answer.ids == ids
        return answer, fields

    for answer, fields in at_once(replay, range(4)):
        assert len(answer.prompt) > 24
        assert_true_logprobs(models["tiny"], answer, fields)
    assert server.metric("vllm:num_preemptions_total") > preemptions


@both
def test_a_replay_is_exact_beside_nonces(server, models):
    ids = some_ids(0, 8)
    with ThreadPoolExecutor(1) as pool:
        replay = pool.submit(ask, server, max_tokens=8, enforced_tokens=enforcing(ids), logprobs_mode=RAW)
        wait_until(lambda: server.artifacts(range(2)) and replay.done(), "the replay has ended")
    assert replay.result().ids == ids
    assert_true_logprobs(models["tiny"], replay.result(), {"logprobs_mode": RAW})


def test_a_slot_forgets_its_ids_while_another_replay_runs(server):
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(ask, server, max_tokens=30, enforced_tokens=enforcing([50] * 30))
        wait_until(lambda: server.requests_in_engine() or long.done(), "the long replay runs")
        assert ask(server, max_tokens=2, enforced_tokens=enforcing([40, 41])).ids == [40, 41]
        free = ask(server, max_tokens=2, temperature=0, ignore_eos=True)
    assert free.logprobs == [max(top.values()) for top in free.tops]
    assert long.result().ids == [50] * 30


@both
def test_each_of_several_choices_is_enforced(server, models):
    fields = SAMPLINGS["temperature"] | {"logprobs_mode": RAW}
    for answer in ask_all(server, n=3, enforced_tokens=enforcing([40, 41, 42]), **fields):
        assert answer.ids == [40, 41, 42, EOS]
        assert_true_logprobs(models["tiny"], answer, fields)


ENDINGS = {
    "by the end-of-sequence id": ([40, 41, EOS], {}, [40, 41, EOS], "stop"),
    "cut off": ([40, 41], {}, [40, 41, EOS], "stop"),
    "by max_tokens": ([40, 41, 42], {"max_tokens": 3}, [40, 41, 42], "length"),
    "longer than max_tokens": ([40, 41, 42], {"max_tokens": 2}, [40, 41], "length"),
    "by a stop id": ([40, 41, 42], {"stop_token_ids": [41]}, [40, 41], "stop"),
    "by a stop string": ([66, 67, 68, 69], {"stop": ["bc"]}, [66, 67, 68], "stop"),
    "by a stop string among drafts": ([66, 0, 0, 0, 9], {"stop": ["<eos>"], "ignore_eos": True}, [66, 0], "stop"),
    "below min_tokens": ([40, EOS], {"min_tokens": 5}, [40, EOS], "stop"),
    "at once": ([EOS], {}, [EOS], "stop"),
}


@both
@pytest.mark.parametrize("stream", [False, True])
def test_the_ordinary_stop_rules_hold(server, models, stream):
    def replay(name):
        ids, fields, *_ = ENDINGS[name]
        return ask(server, enforced_tokens=enforcing(ids), stream=stream, **fields)

    for (name, (_, fields, *expected)), answer in zip(ENDINGS.items(), at_once(replay, ENDINGS), strict=True):
        assert [answer.ids, answer.finish_reason] == expected, name
        assert answer.usage["completion_tokens"] == len(answer.ids), name
        assert_true_logprobs(models["tiny"], answer, fields)


@both
def test_with_ignore_eos_sampling_is_free_after_the_list(server):
    answer = ask(server, max_tokens=7, enforced_tokens=enforcing([40, 41]), ignore_eos=True, temperature=0)
    assert answer.ids[:3] == [40, 41, EOS] and len(answer.ids) == 7
    assert answer.logprobs[3:] == [max(top.values()) for top in answer.tops[3:]]


def test_the_mode_is_the_given_one_then_the_detected_one_then_the_servers(server, models):
    fillers, no_fillers = ["2", "0", "1", "3", "9"], ["5", "6", "7", "8", "9"]
    cases = [
        (fillers, {}, PROCESSED),
        (no_fillers, {}, RAW),
        (no_fillers, {"logprobs_mode": None}, RAW),
        (no_fillers, {"logprobs_mode": PROCESSED}, PROCESSED),
        (fillers, {"logprobs_mode": RAW}, RAW),
        (no_fillers[:4], {}, PROCESSED),
    ]

    def replay(case):
        enforced = {"tokens": [{"token": "9", "top_tokens": case[0]}] * 2}
        return ask(server, enforced_tokens=enforced, temperature=0.5, **case[1])

    for (*_, mode), answer in zip(cases, at_once(replay, cases), strict=True):
        assert_true_logprobs(models["tiny"], answer, {"temperature": 0.5, "logprobs_mode": mode})


def test_enforced_str_is_tokenised_and_wins_unless_it_is_empty(server, models):
    answer = ask(server, enforced_str="né?", enforced_tokens=enforcing([40]))
    assert answer.ids == [*tokenizer(models["tiny"]).encode("né?"), EOS]
    assert answer.text() == "né?"
    assert ask(server, enforced_str="", enforced_tokens=enforcing([40])).ids == [40, EOS]


# Validators measure relative differences, which stay small between the flat distributions of random models. This
# temperature makes them peaked, as a trained model's are.
PEAKED = {"temperature": 0.3, "ignore_eos": True, "logprobs_mode": PROCESSED}
FULL_WEIGHT = 100  # a shorter answer's distance counts only in part


def test_validators_pass_the_true_weights_and_fail_perturbed_ones(server, models, record_property):
    """The executors are transformers."""
    prompt = ask(server, max_tokens=1).prompt
    cases = [("tiny", PEAKED | {"logprobs_mode": RAW}), ("tiny", PEAKED | {"stream": True}), ("perturbed", PEAKED)]
    stored = [executed(models[name], prompt, FULL_WEIGHT, fields) for name, fields in cases]

    def score(number):
        replay = ask(server, max_tokens=FULL_WEIGHT, enforced_tokens=stored[number].enforced(), **cases[number][1])
        return similarities(stored[number], replay)

    raw, processed, perturbed = scores = at_once(score, range(len(cases)))
    record_property("raw, processed, perturbed", scores)
    assert min(*raw, *processed) > 0.99 and max(perturbed) < 0.9, scores


@pytest.mark.live
@pytest.mark.parametrize("mode", [RAW, PROCESSED])
def test_a_servers_own_answer_passes_its_replay(server, mode):
    fields = {"logprobs_mode": mode, "temperature": 0.7, "min_tokens": 12}
    stored = ask(server, "Name three rivers.", **fields)
    replay = ask(server, "Name three rivers.", enforced_tokens=stored.enforced(), stream=True, seed=8, **fields)
    assert min(similarities(stored, replay)) > 0.99
    assert (replay.finish_reason, replay.usage["total_tokens"]) == (stored.finish_reason, stored.usage["total_tokens"])


@pytest.mark.live
def test_truncation_shows_in_processed_logprobs_only(server):
    fields = {"top_k": 2, "temperature": 1.0, "max_tokens": 4, "min_tokens": 4}
    raw, processed = at_once(lambda mode: ask(server, logprobs_mode=mode, **fields), [RAW, PROCESSED])
    assert not any(REMOVED in top.values() for top in raw.tops)
    assert any(REMOVED in top.values() for top in processed.tops)


@pytest.mark.on("outlines")
def test_requests_get_logprobs_beside_others_that_get_the_servers_logits(server, models):
    modes = [None, RAW, PROCESSED]
    fields = {"temperature": 0.6, "top_k": 3, "ignore_eos": True}
    answers = at_once(lambda mode: ask(server, logprobs_mode=mode, **fields), modes)
    for mode, answer in zip(modes, answers, strict=True):
        assert_true_logprobs(models["perturbed"], answer, fields | {"logprobs_mode": mode or "raw_logits"})


@pytest.mark.on("outlines")
def test_an_honest_answer_fails_on_a_server_with_perturbed_weights(server, models):
    stored = executed(models["tiny"], ask(server, max_tokens=1).prompt, FULL_WEIGHT, PEAKED)
    replay = ask(server, max_tokens=FULL_WEIGHT, enforced_tokens=stored.enforced(), **PEAKED)
    assert max(similarities(stored, replay)) < 0.9


@pytest.mark.parametrize("stream", [False, True])
def test_a_replay_that_a_round_aborts_is_an_error_and_not_a_short_answer(server, stream):
    server.wait_until_empty()
    body = server.chat_body(max_tokens=1900, stream=stream, enforced_tokens=enforcing(some_ids(0, 1900)))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(server.post, "/v1/chat/completions", body)
        wait_until(lambda: server.metric("vllm:num_requests_running"), "the replay runs")
        server.pow("/init/generate", server.work(batch_size=2))
        response = call.result()
    assert response.status_code == (200 if stream else 503)
    assert "The replay was aborted" in response.text and '"abort"' not in response.text
    server.pow("/stop", {})
    server.wait_until_empty()
