"""What the server tells Prometheus. No label holds anything that a client wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "tfm_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "tfm_request_seconds", "Time to answer a request.", ["route"], registry=registry
        )
        self.batch_texts = Histogram(
            "tfm_batch_texts",
            "Texts in a batch.",
            buckets=[2**power for power in range(9)],
            registry=registry,
        )
        self.queue = Gauge("tfm_queue_texts", "Texts not yet translated.", registry=registry)
        self.version = Gauge("tfm_model_version", "The version being served.", registry=registry)
