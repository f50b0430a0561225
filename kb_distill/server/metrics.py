"""What `/metrics` shows. No label holds anything that a client sent."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.responses = self._counter("responses", "HTTP responses.", "status")
        self.answers = self._counter(
            "answers", "Questions settled.", "route", "answered_by", "escalated", "version"
        )
        self.teacher_failures = self._counter("teacher_failures", "Replies without the teacher.")
        self.ratings = self._counter("ratings", "Thumbs up and down.", "helpful")
        self.seconds = Histogram(
            "kb_distill_answer_seconds",
            "Time to settle a question, queueing included.",
            ["answered_by", "escalated"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        self.queued = self._gauge("queued", "Questions waiting or being answered.", "queue")
        self.log_lost = self._gauge("log_lost", "Writes to the query log that failed.")
        self.drifted = self._gauge("drifted", "1 while the latest questions have drifted.")
        self.active = self._gauge("active_version", "The active version's number, or 0.")

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"kb_distill_{name}", about, labels, registry=self.registry)

    def _gauge(self, name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"kb_distill_{name}", about, labels, registry=self.registry)
