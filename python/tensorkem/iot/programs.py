"""The loops of `tensorkem gateway` and `tensorkem sensor`, which report in JSON lines."""

import base64
import itertools
import json
import logging
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from .fleet import Fleet
from .mqtt import Connection, clock, log
from .node import Node
from .wire import LARGEST_PAYLOAD

_STATUS_SECONDS = 60


def _deliver(node: Node) -> None:
    while node.inbox:
        sensor, payload = node.inbox.popleft()
        print(json.dumps({"sensor": sensor.hex(), "payload": base64.b64encode(payload).decode()}))
    sys.stdout.flush()


def _run(connection: Connection, turn: Callable[[], bool]) -> None:
    """Steps until `turn` says that it is done, or a signal comes."""
    logging.basicConfig(format="tensorkem: %(message)s", level=logging.INFO)
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    report_at = clock() + _STATUS_SECONDS
    while not (stop.is_set() or turn()):
        connection.step()
        _deliver(connection.node)
        if clock() >= report_at:
            log.info("%s", json.dumps(+connection.node.counts))
            report_at += _STATUS_SECONDS
    log.info("%s", json.dumps(+connection.node.counts))


def run_gateway(connection: Connection, fleet_file: Path) -> None:
    """SIGHUP reads the fleet's file again."""
    changed = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: changed.set())

    def turn() -> bool:
        if changed.is_set():
            changed.clear()
            try:
                connection.node.provision(Fleet.load(fleet_file), clock())
                log.info("serving %d sensors", len(connection.node.fleet.sensors))
            except (OSError, ValueError) as error:
                log.warning("keeping the fleet as it was: %s", error)
        return False

    _run(connection, turn)


def run_sensor(connection: Connection) -> None:
    """Sends each line of standard input as a reading. A line waits until there is a key."""
    node, lines = connection.node, queue.Queue[bytes | None](1000)

    def read() -> None:
        # Python cannot exit while sys.stdin itself is being read.
        with os.fdopen(os.dup(0), "rb") as file:
            while line := file.readline(LARGEST_PAYLOAD + 3):
                if reading := line.rstrip(b"\r\n"):
                    lines.put(reading)
        lines.put(None)

    def turn() -> bool:
        sensor, now = node.fleet.sensors[0].id, clock()
        while node.has_key(sensor, now) and not (lines.empty() or connection.congested):
            if (reading := lines.get()) is None:
                return True
            node.send(sensor, reading, now)
        return False

    threading.Thread(target=read, daemon=True).start()
    _run(connection, turn)


def run_simulation(connection: Connection, every: float, rounds: int | None) -> None:
    """Each sensor sends "reading N" every `every` seconds, for `rounds` rounds or for ever."""
    node, start, numbers = connection.node, clock(), itertools.count(1)
    number, due, next_try = 0, start, start
    waiting: list[bytes] = []

    def turn() -> bool:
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

    _run(connection, turn)
