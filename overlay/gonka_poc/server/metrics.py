"""The overlay's Prometheus metrics."""

from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, **labels: tuple[str, ...]) -> Counter:
            metric = Counter(f"gonka_poc_{name}", text, list(labels), registry=registry)
            for values in product(*labels.values()) if labels else ():
                metric.labels(*values)
            return metric

        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"gonka_poc_{name}", text, registry=registry)

        work = ("mining", "generate")
        self.nonces = counter("nonces", "Nonces computed.", work=work, outcome=("artifact", "not_finite"))
        self.timeouts = counter("batch_timeouts", "Batches that ran out of time.", work=work)
        self.rounds = counter("rounds", "Mining rounds that ended.", outcome=("stopped", "failed"))
        self.jobs = counter("jobs", "Queued jobs that ended.", outcome=("completed", "failed", "cancelled"))
        self.verdicts = counter("verdicts", "Validations that ended.", verdict=("honest", "fraud", "none"))
        self.callbacks = counter("callbacks", "Callback payloads.", outcome=("delivered", "retried", "dropped"))
        self.lost_artifacts = counter("lost_artifacts", "Mined artifacts that were not delivered.")
        self.round_active = gauge("round_active", "1 while a mining round runs and the gate is closed.")
        self.queued_nonces = gauge("queued_nonces", "Nonces of waiting and running jobs.")
        self.buffered_artifacts = gauge("buffered_artifacts", "Mined artifacts that wait for the next callback.")
        self.waiting_callbacks = gauge("waiting_callbacks", "Job callbacks that wait for their turn.")
