"""Defines the server's Prometheus metrics. Their labels never contain text from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    """The counters, histograms and gauges that the server publishes at `GET /metrics`."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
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
