"""The loops of `tensorkem gateway` and `tensorkem sensor`."""

import itertools
import json
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from .fleet import Fleet, NoSensorsError
from .mqtt import Connection, clock
from .node import Node
from .output import Output
from .policy import LARGEST_WINDOW
from .reports import log
from .retired import RetiredPsks
from .wire import LARGEST_PAYLOAD

_STDOUT = 1
_STATUS_SECONDS = 60
_PATIENCE_SECONDS = 5
_POLL_SECONDS, _POLL_SECONDS_WHILE_WRITING = 0.05, 0.002


def _record(retired: RetiredPsks, node: Node) -> None:
    try:
        retired.record(node.retired)
    except OSError as error:
        node.reports.warn(clock(), "a restart would bring a previous_psk back: %s", error)


def _run(connection: Connection, retired: RetiredPsks, turn: Callable[[], bool]) -> None:
    """Steps until `turn` says that it is done, or a signal comes. Then closes the connection."""
    node, stop = connection.node, threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    output, report_at = Output(node.inbox, _STDOUT), clock() + _STATUS_SECONDS
    while not (stop.is_set() or turn()):
        connection.step(_POLL_SECONDS_WHILE_WRITING if output.writing else _POLL_SECONDS)
        output.advance()
        _record(retired, node)
        if clock() >= report_at:
            log.info("%s", json.dumps(+node.counts))
            report_at = clock() + _STATUS_SECONDS
    output.drain(_PATIENCE_SECONDS)
    connection.close()
    _record(retired, node)
    if not output.writing:
        # Of what came meanwhile, readings can have no receipt, and so will be sent again.
        once_only = [reading for reading in node.inbox if reading.id is None]
        node.inbox.clear()
        node.inbox.extend(once_only)
        output.drain(_PATIENCE_SECONDS)
    log.info("%s", json.dumps(+node.counts))
    if node.inbox:
        raise RuntimeError(f"{len(node.inbox)} readings are unwritten: nothing reads the output")


def _reload(node: Node, fleet_file: Path, retired: RetiredPsks) -> None:
    try:
        fleet = retired.struck_from(Fleet.load(fleet_file))
    except NoSensorsError:
        fleet = replace(node.fleet, sensors=[])
    node.provision(fleet, clock())
    log.info("serving %d sensors", len(fleet.sensors))


def run_gateway(
    connection: Connection, retired: RetiredPsks, fleet_file: Path, changed: threading.Event
) -> None:
    """Reads the fleet's file again whenever `changed` is set."""

    def turn() -> bool:
        if changed.is_set():
            changed.clear()
            try:
                _reload(connection.node, fleet_file, retired)
            except (OSError, ValueError) as error:
                connection.node.counts["failed reloads"] += 1
                log.warning("keeping the fleet as it was, and revoking nobody: %s", error)
        return False

    _run(connection, retired, turn)


def _run_sensors(
    connection: Connection, retired: RetiredPsks, feed: Callable[[], bool], left: Callable[[], int]
) -> None:
    """`feed` sends what it can, and says whether that was all. `left` counts what it has not."""
    node, is_fed = connection.node, False
    first = node.fleet.sensors[0].id
    progress, progress_at = (0, 0), clock()

    def turn() -> bool:
        nonlocal is_fed, progress, progress_at
        is_fed, now = is_fed or feed(), clock()
        is_waiting = node.unacknowledged or left() or not node.has_key(first, now)
        latest = node.counts["refreshes"], node.counts["acknowledged"]
        if latest != progress or not (is_waiting and connection.is_up):
            progress, progress_at = latest, now
        elif now >= progress_at + _PATIENCE_SECONDS:
            doubt = "is its output read?" if node.has_key(first, now) else "has it this id and psk?"
            text = "no answer from gateway %s: does it run, and %s"
            node.reports.warn(now, text, node.fleet.gateway.hex(), doubt)
            progress_at = now + _STATUS_SECONDS
        return is_fed and not node.unacknowledged

    _run(connection, retired, turn)
    if count := node.unacknowledged + left() + node.counts["given up"]:
        raise RuntimeError(f"{count} of the readings may not have reached the gateway")


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Of one that is too long for a reading, only enough to show that."""
    enough = LARGEST_PAYLOAD + len(b"\r\n") + 1
    while line := file.readline(enough):
        yield line.rstrip(b"\r\n") if len(line) < enough else line
        while len(line) == enough and not line.endswith(b"\n"):
            line = file.readline(enough)


def run_sensor(connection: Connection, retired: RetiredPsks) -> None:
    """Sends each line of standard input as a reading. A line waits for a key and for room."""
    node, sensor = connection.node, connection.node.fleet.sensors[0].id
    lines = queue.Queue[tuple[int, bytes]](LARGEST_WINDOW)
    ended, failures = threading.Event(), list[OSError]()

    def read() -> None:
        try:  # Python cannot exit while sys.stdin itself is being read.
            with os.fdopen(os.dup(0), "rb") as file:
                for number, line in enumerate(_lines(file), 1):
                    if line:
                        lines.put((number, line))
        except OSError as error:
            failures.append(OSError(error.errno, error.strerror, "standard input"))
        ended.set()

    def feed() -> bool:
        now = clock()
        while node.can_send(sensor, now) and not lines.empty():
            number, line = lines.get()
            if len(line) <= (largest := node.sender.largest_payload):
                node.send(sensor, line, now)
            else:
                node.counts["given up"] += 1
                limit = "a reading may have" if largest == LARGEST_PAYLOAD else "the broker takes"
                text = "line %d is not sent: it is longer than the %d bytes that %s"
                log.warning(text, number, largest, limit)
        return ended.is_set() and lines.empty()

    threading.Thread(target=read, daemon=True).start()
    _run_sensors(connection, retired, feed, lines.qsize)
    if failures:
        raise failures[0]


def run_simulation(
    connection: Connection, retired: RetiredPsks, every: float, rounds: int | None
) -> None:
    """Each sensor sends "reading N" every `every` seconds, for `rounds` rounds or for ever."""
    node, start, numbers = connection.node, clock(), itertools.count(1)
    number, due, next_try = 0, start, start
    waiting: list[bytes] = []

    def feed() -> bool:
        nonlocal number, due, next_try
        now = clock()
        if not waiting and now >= due:
            number, due = next(numbers), now + every
            waiting.extend(sensor.id for sensor in node.fleet.sensors)
        if not waiting or now < next_try or connection.congested:
            return False
        next_try = now + len(waiting) * 2e-5  # Looking at them all takes a tenth of that.
        reading = f"reading {number}".encode()
        waiting[:] = [sensor for sensor in waiting if not node.send(sensor, reading, now)]
        if not waiting and number == 1:
            log.info("%d sensors have keys after %.1f s", len(node.fleet.sensors), now - start)
        return not waiting and number == rounds

    _run_sensors(connection, retired, feed, waiting.__len__)
