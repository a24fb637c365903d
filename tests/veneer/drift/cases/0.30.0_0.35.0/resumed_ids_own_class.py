from dataclasses import dataclass, field

from vllm.v1.core.sched.output import SchedulerOutput


@dataclass
class Ledger:
    resumed_req_ids: set = field(default_factory=set)


def settle(ledger, step: SchedulerOutput):
    ledger.resumed_req_ids -= step.finished_req_ids
