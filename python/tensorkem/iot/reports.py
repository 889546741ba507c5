"""Counts what goes wrong, and logs it at a rate that no peer can raise."""

import logging
from collections import Counter
from enum import Enum

from .policy import NEVER

log = logging.getLogger("tensorkem.iot")
_PERIOD_SECONDS = 60
_LINES_OF_A_KIND = 10  # In a period. A flood of one kind must not hide the others.


class Drop(Enum):
    """Why a message was dropped."""

    UNKNOWN_SENSOR = "the sensor is not in the fleet"
    MALFORMED = "wrong type or length: do both ends have the same mode and scheme?"
    WRONG_PSK = "wrong tag: do both ends have the same psk?"
    UNKNOWN_KEY = "it is under a session key that this end lacks, as after a restart"
    FORGED = "it does not decrypt"
    REPEATED = "it came before, or is too old"
    OUT_OF_TURN = "an earlier reading is missing; the sensor will send both again"
    BACKLOG = "too many readings are waiting to be written out"


class Reports:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.drops: Counter[Drop] = Counter()
        self._said: dict[str, set[bytes | str]] = {}
        self._unsaid = 0
        self._period_ends = -NEVER

    def drop(self, sensor: bytes, reason: Drop, now: float) -> None:
        self.counts["dropped"] += 1
        self.drops[reason] += 1
        if reason is not Drop.REPEATED:  # MQTT and the protocol both repeat as a matter of course.
            self.warn(now, f"dropped a message: {reason.value}", sensor=sensor)

    def warn(self, now: float, text: str, *values: object, sensor: bytes = b"") -> None:
        """Logs `text % values`, at most once a period for each `text` and sensor, or else cause."""
        self.tick(now)
        said, subject = self._said.setdefault(text, set()), sensor or repr(values)
        if subject in said or len(said) >= _LINES_OF_A_KIND:
            self._unsaid += 1
        else:
            said.add(subject)
            log.warning(f"sensor {sensor.hex()}: {text}" if sensor else text, *values)

    def tick(self, now: float) -> None:
        if now >= self._period_ends:
            self.log_the_rest()
            self._said, self._period_ends = {}, now + _PERIOD_SECONDS

    def log_the_rest(self) -> None:
        if self._unsaid:
            log.warning("%d more warnings like those were left out", self._unsaid)
        self._unsaid = 0
