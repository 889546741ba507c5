"""The sensors' end of acknowledged readings: each is kept, and sent again, until its receipt."""

import heapq
import itertools
from collections import OrderedDict, deque
from collections.abc import Callable

from . import policy
from .policy import NEVER
from .reports import Reports, log
from .wire import LARGEST_PAYLOAD, READING_FIELDS, RECEIPT_FIELDS, STREAM_BYTES, Seal, Type


class _Stream:
    """One sensor's readings since its start. Those held are numbered from `first`."""

    def __init__(self, sensor: bytes, name: bytes) -> None:
        self.sensor, self.name = sensor, name
        self.held: deque[bytes] = deque()
        self.first = 0
        self.in_flight = 0
        """How many of `held` are on their way. With none, a timer that is set is a rest."""
        self.timer = NEVER
        self.timeouts = 0
        self.window, self.window_ends = 1, -NEVER
        self.last_gap = -1


class Sender:
    """Go-back-N, since a device then needs only a ring of readings and a few counters."""

    def __init__(self, seal: Seal, random: Callable[[int], bytes], reports: Reports) -> None:
        self._seal, self._random, self._reports = seal, random, reports
        self.unacknowledged = 0
        self.largest_payload = LARGEST_PAYLOAD
        self._streams: dict[bytes, _Stream] = {}
        self._ready: OrderedDict[_Stream, None] = OrderedDict()  # A queue without repeats.
        self._timers: list[tuple[float, int, _Stream]] = []
        self._order = itertools.count()
        self._in_flight = 0

    def has_room(self, sensor: bytes) -> bool:
        return sensor not in self._streams or len(self._streams[sensor].held) < policy.MOST_HELD

    def add(self, sensor: bytes, payload: bytes, now: float) -> None:
        if (stream := self._streams.get(sensor)) is None:
            stream = self._streams[sensor] = _Stream(sensor, self._random(STREAM_BYTES))
        stream.held.append(bytes(payload))
        self.unacknowledged += 1
        self._ready[stream] = None
        self._send_ready(now)

    def receipt(self, sensor: bytes, plaintext: bytes, now: float) -> bool:
        """False if it is of another stream, or overtaken by a later one."""
        name, next_number, window, gap = RECEIPT_FIELDS.unpack(plaintext)
        stream = self._streams.get(sensor)
        if not stream or name != stream.name:
            return False
        if not 0 <= (count := next_number - stream.first) <= len(stream.held):
            return False
        is_new_gap = gap and next_number != stream.last_gap
        if not (count or is_new_gap):
            return True
        for _ in range(count):
            stream.held.popleft()
        self.unacknowledged -= count
        self._reports.counts["acknowledged"] += count
        stream.first, stream.timeouts = next_number, 0
        stream.window, stream.window_ends = max(window, 1), now + policy.RECEIPT_SECONDS
        if is_new_gap:
            stream.last_gap = next_number
        self._leave_in_flight(stream, 0 if is_new_gap else max(stream.in_flight - count, 0))
        if stream.in_flight:
            self._await_receipt(stream, now)
        return True

    def start_over(self, sensor: bytes | None = None) -> None:
        """Under a new key or on a new connection, what was in flight may well be lost."""
        for each in self._streams if sensor is None else [sensor]:
            if stream := self._streams.get(each):
                stream.timeouts = 0
                self._leave_in_flight(stream, 0)

    def keep_only(self, is_known: Callable[[bytes], bool]) -> None:
        for stream in [each for each in self._streams.values() if not is_known(each.sensor)]:
            self._leave_in_flight(stream, 0)
            self.unacknowledged -= len(stream.held)
            self._reports.counts["given up"] += len(stream.held)
            stream.held.clear()
            del self._streams[stream.sensor]

    def work(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            due, _, stream = heapq.heappop(self._timers)
            if due != stream.timer:
                continue
            has_timed_out = stream.in_flight > 0
            self._leave_in_flight(stream, 0)
            if has_timed_out:
                rest = policy.RECEIPT_SECONDS * (2 ** min(stream.timeouts, 16) - 1)
                stream.timeouts += 1
                self._reports.counts["timeouts"] += 1
                if rest:
                    self._set_timer(stream, now + policy.jittered(min(rest, policy.LONGEST_REST)))
        self._send_ready(now)

    def _leave_in_flight(self, stream: _Stream, count: int) -> None:
        self._in_flight += count - stream.in_flight
        stream.in_flight, stream.timer = count, NEVER
        self._ready[stream] = None

    def _send_ready(self, now: float) -> None:
        while self._ready and self._in_flight < policy.MOST_IN_FLIGHT:
            stream, _ = self._ready.popitem(last=False)
            if stream.in_flight or stream.timer == NEVER:
                self._fill_window(stream, now)

    def _fill_window(self, stream: _Stream, now: float) -> None:
        """Without a key this stops, until `start_over`."""
        window = stream.window if now < stream.window_ends else 1
        while (behind := stream.in_flight) < min(window, len(stream.held)):
            if self._in_flight >= policy.MOST_IN_FLIGHT:
                return  # Its own receipt or timeout brings the stream back.
            if len(stream.held[behind]) > self.largest_payload:
                self._give_up(stream, behind)
            fields = READING_FIELDS.pack(stream.name, stream.first + behind, behind)
            if not self._seal(stream.sensor, Type.READING, fields + stream.held[behind], now):
                return
            if not behind:
                self._await_receipt(stream, now)
            stream.in_flight += 1
            self._in_flight += 1

    def _give_up(self, stream: _Stream, index: int) -> None:
        """The limit has fallen since `add`. An empty reading lets those behind it pass."""
        size, stream.held[index] = len(stream.held[index]), b""
        self._reports.counts["given up"] += 1
        text = "sensor %s: gave up its reading %d, of %d bytes, which is too long for the broker"
        log.warning(text, stream.sensor.hex(), stream.first + index, size)

    def _await_receipt(self, stream: _Stream, now: float) -> None:
        self._set_timer(stream, now + policy.jittered(policy.RECEIPT_SECONDS))

    def _set_timer(self, stream: _Stream, when: float) -> None:
        stream.timer = when
        heapq.heappush(self._timers, (when, next(self._order), stream))
