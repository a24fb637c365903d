"""Reading the replay fields and scoring a replay, without an engine."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from validator import Answer, enforcing, similarities

from gonka_poc.replay.fields import FieldError, Vocabulary, asks_for_replay, read_replay
from gonka_poc.replay.similarity import similarity

CASES = json.loads((Path(__file__).parent / "vectors" / "logprobs_mode.json").read_text())["cases"]
SIZE, LIMIT = 200_064, 50_000
VOCABULARY = Vocabulary(SIZE, eos_id=5, encode=lambda text: list(text.strip().encode()))


def read(**fields):
    return read_replay(fields, VOCABULARY, LIMIT)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_ids_and_detected_mode(case):
    replay = read(enforced_tokens=case["enforced_tokens"])
    assert (replay.token_ids, replay.detected_mode) == (case["token_ids"], case["mode"])


def test_each_string_is_judged_by_itself():
    entries = [{"token": "758", "top_tokens": ["758", "the", "", str(SIZE)]}, {"token": "the", "top_tokens": None}]
    assert read(enforced_tokens={"tokens": entries}).token_ids == [758, ord("t")]


def test_text_that_gives_no_id_is_an_error_and_not_id_0():
    with pytest.raises(FieldError, match=r"tokens\[1\].token is neither"):
        read(enforced_tokens=enforcing([1, " "]))
    with pytest.raises(FieldError, match="enforced_str must be"):
        read(enforced_str=" ")


def test_only_the_models_length_bounds_a_replay():
    assert len(read(enforced_tokens=enforcing([1] * LIMIT)).token_ids) == LIMIT
    for fields in ({"enforced_tokens": enforcing([1] * (LIMIT + 1))}, {"enforced_str": "x" * (LIMIT + 1)}):
        with pytest.raises(FieldError, match="--max-model-len") as refusal:
            read(**fields)
        assert refusal.value.param != "enforced_tokens"


@given(
    st.lists(st.integers(0, 7) | st.integers(SIZE - 2, SIZE + 1), min_size=1), st.sampled_from(["", "token_id:", "0"])
)
def test_digits_give_their_id_or_blame_the_executor(ids, prefix):
    enforced = enforcing(f"{prefix}{token_id}" for token_id in ids)
    if max(ids) < SIZE:
        assert read(enforced_tokens=enforced).ending_in(5) == (ids if ids[-1] == 5 else [*ids, 5])
    else:
        with pytest.raises(FieldError) as refusal:
            read(enforced_tokens=enforced)
        assert refusal.value.param == "enforced_tokens"


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["tokens", "token"]), inner),
    max_leaves=6,
)
ENTRIES = st.lists(st.fixed_dictionaries({"token": st.text(max_size=4) | ANY_JSON, "top_tokens": ANY_JSON}), max_size=3)


@given(ANY_JSON | st.fixed_dictionaries({"tokens": ENTRIES}), st.none() | ANY_JSON)
def test_any_json_gives_ids_of_the_vocabulary_or_an_error_that_spares_the_executor(enforced_tokens, enforced_str):
    fields = {"enforced_tokens": enforced_tokens, "enforced_str": enforced_str}
    if not asks_for_replay(fields):
        assert enforced_tokens is None and not enforced_str
        return
    try:
        ids = read(**fields).token_ids
    except FieldError as refusal:
        assert refusal.param != "enforced_tokens"
    else:
        assert ids and all(0 <= token_id < SIZE for token_id in ids)


def answer_with(tops):
    entries = [[{"token": token, "logprob": logprob} for token, logprob in top.items()] for top in tops]
    return Answer([{"token": "1", "top_logprobs": top} for top in entries])


def test_the_comparison_on_a_worked_example():
    """Token 1 gives 1/(2*3). Token 3 is unlisted, counts as -5 and gives 1/(2*9). Each position's distance is 1/9."""
    stored, replay = [{"1": -1.0, "2": -3.0}] * 25, [{"1": -2.0, "3": -4.0}] * 25
    assert similarities(answer_with(stored), answer_with(replay)) == pytest.approx((1 - 25 / 900, 1 - 1 / 9 + 0.02))


TOPS = st.dictionaries(st.sampled_from("1234"), st.floats(-30, 0) | st.just(-9999.0), min_size=3, max_size=3)


@given(st.lists(st.tuples(TOPS, TOPS), min_size=1, max_size=5), st.integers(1, 40))
def test_the_selftest_scores_as_the_stricter_validator(pairs, repeats):
    stored, replay = zip(*pairs * repeats, strict=True)
    assert similarity(stored, replay) == pytest.approx(min(similarities(answer_with(stored), answer_with(replay))))
