"""The protocol's times, in seconds, and its counts."""

import random
from dataclasses import dataclass

FIRST_REPEAT = 2.0
LONGEST_REPEAT = 300.0
KEYS_BEFORE_ASK = 5
SENDS_BEFORE_ASLEEP = 3
"""After so many go unanswered, a gateway repeats a KEY or an ASK when it hears the sensor."""
REPLY_GAP = 1.0
OLD_EPOCH_GRACE = 60.0
NEVER = float("inf")

MOST_UNANSWERED = 500
"""Handshakes that a node has started: half of a broker's usual queue."""
MOST_HELD = 1024
"""Readings that a sensor keeps until their receipt."""
MOST_IN_FLIGHT = 500
"""Of all sensors together: half of a broker's usual queue, so that handshakes fit too."""
LARGEST_WINDOW = 256
RECEIPT_SECONDS = 2.0
"""How long a sensor waits for a receipt, and how long the window in one holds."""
LONGEST_REST = 60.0
MOST_BACKLOG_BYTES = 64 << 20


@dataclass(frozen=True)
class Policy:
    refresh_seconds: float = 3600
    refresh_messages: int = 1 << 23
    expiry_seconds: float = 86_400
    expiry_messages: int = 1 << 24
    rotate_seconds: float = 86_400
    """Of the gateway's own key pair, in mode 2."""
    retire_seconds: float = 3600
    starts_per_second: float = 2000
    """How fast a node greets peers that stay silent. Those that answer make room at once."""

    def __post_init__(self) -> None:
        if not 1 <= self.refresh_seconds < self.expiry_seconds:
            raise ValueError(
                f"the time between refreshes must be from 1 s to under {self.expiry_seconds:g} s"
            )


def jittered(seconds: float) -> float:
    """Keeps sensors that failed together from all trying again together."""
    return seconds * (1 + random.random() / 4)


def pause_after(repeats: int) -> float:
    return jittered(min(FIRST_REPEAT * 2.0 ** min(repeats, 16), LONGEST_REPEAT))


class Repeat:
    """A message that is sent again and again, ever more rarely."""

    __slots__ = ("due", "message", "sent")

    def __init__(self, message: bytes, now: float) -> None:
        self.message, self.due, self.sent = message, now, 0

    def take(self, now: float) -> bytes:
        self.due = now + pause_after(self.sent)
        self.sent += 1
        return self.message
