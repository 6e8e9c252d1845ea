"""What the service tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from captioner import __version__


class Metrics:
    def __init__(self, model: str) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        Info("captioner", "What is served", registry=own).info({"model": model, "version": __version__})
        self.requests = Counter("captioner_requests", "Requests for a caption", ["status"], registry=own)
        self.seconds = Histogram("captioner_request_seconds", "From headers to caption", registry=own)
        self.unsure = Counter("captioner_unsure", "Captions marked unsure", registry=own)
        self.batches = Histogram(
            "captioner_batch_photos", "Photos in a batch", buckets=(1, 2, 4, 8, 16), registry=own
        )
        self.queued = Gauge("captioner_queued_photos", "Photos that wait for a worker", registry=own)
        self.held = Gauge("captioner_held_bytes", "Uploaded bytes in memory", registry=own)
