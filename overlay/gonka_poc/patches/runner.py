"""Runs a step of nonces in vLLM's model runner, and sends each artifact's vector back with the step's output."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch

from gonka_poc.patches.declarations import PatchError
from gonka_poc.patches.model import ProtocolModel, Span
from gonka_poc.patches.temporarily import attribute_set
from gonka_poc.patches.ticket import Ticket, ticket_of
from gonka_poc.protocol.finishing import Ending, finish

# Set while a step of nonces runs; whatever is entered on it ends with the step.
_nonce_step: ContextVar[ExitStack | None] = ContextVar("gonka_poc_nonce_step", default=None)


@dataclass
class RunnerNonces:
    model: ProtocolModel
    tickets: dict[str, Ticket] = field(default_factory=dict)
    # Of the step that has been executed and is yet to be sampled, in batch order.
    spans: list[Span] = field(default_factory=list)


@contextmanager
def _step_of_nonces() -> Iterator[ExitStack]:
    with ExitStack() as step:
        step.callback(_nonce_step.reset, _nonce_step.set(step))
        yield step


def load_model(original: Callable[..., None], runner: Any, *args: Any, **kwargs: Any) -> None:
    original(runner, *args, **kwargs)
    model = ProtocolModel(runner.model, runner.model_config, runner.device, runner.is_first_pp_rank)
    runner.gonka_poc_nonces = RunnerNonces(model)


def profile_run(original: Callable[..., None], runner: Any, *args: Any, **kwargs: Any) -> None:
    """vLLM sizes the KV cache by the peak that it sees here, and an eager step with reflections has another peak."""
    original(runner, *args, **kwargs)
    rows = runner.max_num_tokens
    ticket = Ticket(block_hash="", input_text="", seq_len=rows, stronger_rng=False, pick_seed=0, rotation_seeds=[])
    with _step_of_nonces(), runner.gonka_poc_nonces.model.computing([Span(ticket, 0, 0, rows)]):
        runner._dummy_run(rows, skip_attn=True, is_profile=True)
    torch.accelerator.synchronize()


def execute_model(original: Callable[..., Any], runner: Any, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
    nonces: RunnerNonces = runner.gonka_poc_nonces
    nonces.spans = []
    if nonces.tickets:
        for request_id in (*scheduler_output.finished_req_ids, *(scheduler_output.preempted_req_ids or ())):
            nonces.tickets.pop(request_id, None)
    for request in scheduler_output.scheduled_new_reqs:
        if (ticket := ticket_of(request)) is not None:
            if request.num_computed_tokens:
                raise PatchError("the scheduler took part of a nonce from a cache")
            nonces.tickets[request.req_id] = ticket

    scheduled = scheduler_output.num_scheduled_tokens.keys()
    if scheduled.isdisjoint(nonces.tickets):
        return original(runner, scheduler_output, *args, **kwargs)
    if not scheduled <= nonces.tickets.keys():
        raise PatchError("the scheduler put nonces and inference in one step")
    with _step_of_nonces():
        output = original(runner, scheduler_output, *args, **kwargs)
    if not nonces.spans:
        raise PatchError("a step of nonces ran without its inputs being prepared")
    return output


def prepare_inputs(original: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    batch = original(runner, *args, **kwargs)
    if (step := _nonce_step.get()) is not None:
        nonces: RunnerNonces = runner.gonka_poc_nonces
        starts, computed = batch.query_start_loc_np.tolist(), batch.num_computed_tokens_np.tolist()
        nonces.spans = [
            Span(nonces.tickets[request_id], starts[i], computed[i], starts[i + 1] - starts[i])
            for i, request_id in enumerate(batch.req_ids)
        ]
        step.enter_context(nonces.model.computing(nonces.spans))
    return batch


def dispatch_eagerly(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if _nonce_step.get() is not None:
        kwargs["need_eager"] = True
    return original(*args, **kwargs)


def skip_compiled_graph(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if _nonce_step.get() is not None:
        kwargs["skip_compiled"] = True
    return original(*args, **kwargs)


def sample_tokens(original: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    nonces: RunnerNonces = runner.gonka_poc_nonces
    spans, nonces.spans = nonces.spans, []
    if not spans or not runner.is_last_pp_rank or runner.execute_model_state is None:
        return original(runner, *args, **kwargs)

    hidden_states: torch.Tensor = runner.execute_model_state.hidden_states
    endings = [
        Ending(span.first_row + span.length - 1, span.ticket["pick_seed"], span.ticket["rotation_seeds"])
        for span in spans
        if span.is_last
    ]
    # The copy to the host does not wait. It is on the main stream, ahead of the event that vLLM's output waits for.
    vectors = iter(finish(hidden_states, endings))
    # The token is not used, and a state that is not finite must not reach the sampler.
    with torch.inference_mode():
        hidden_states.zero_()
    with attribute_set(runner, "speculator", None):
        output = original(runner, *args, **kwargs)
    # vLLM's own way to return a tensor for each request.
    output.model_runner_output.pooler_output = [next(vectors) if span.is_last else None for span in spans]
    return output
