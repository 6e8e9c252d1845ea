"""How much the service takes on, and how long it waits for a client."""

from dataclasses import dataclass

MEGABYTE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Limits:
    body_bytes: int = 100 * MEGABYTE
    held_bytes: int = 500 * MEGABYTE
    """Of all bodies together, from their first byte until they are answered."""
    queue: int = 256
    """Photos that wait for a worker. Uploads in progress take no place, so slow ones keep no one out."""
    patience: float = 30
    """Seconds for a client to send a request's headers, to go on with its body, or to read an answer."""
    slowest_upload: int = 1000
    """In bytes a second."""
