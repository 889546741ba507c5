"""Times a gateway that holds an offer from every sensor, and makes all their KEY messages."""

import itertools
import resource
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

from .. import KEM
from .._call import Array
from ..bench.timing import WrongResultError
from ..iot import Fleet, Node, Policy
from ..iot.kems import Encapsulations, LocalKems
from ..iot.wire import Type
from ..machine import default_threads
from .children import child, hear

_GROUP = 4096
_MOST_CHILDREN = 4  # They make offers as fast as the gateway takes them.
_AT_ONCE = Policy(starts_per_second=float("inf"))


class Figure(NamedTuple):
    scheme: str
    device: str
    sensors: int
    seconds: float
    kem_seconds: float
    """Its part of `seconds`, with its copies."""
    peak_bytes: int
    """Of the gateway's whole process."""


class _TimedKems(LocalKems):
    seconds = 0.0

    def encapsulate(self, public_keys: Array) -> Encapsulations:
        start = time.perf_counter()
        results = super().encapsulate(public_keys)
        self.seconds += time.perf_counter() - start
        return results


def _drain(node: Node) -> list[tuple[bytes, bytes]]:
    while node.work(0):
        pass
    messages = list(node.outbox)
    node.outbox.clear()
    return messages


def _sensors(fleet: Fleet, first: int) -> Node:
    group = replace(fleet, sensors=fleet.sensors[first : first + _GROUP])
    return Node(group, False, 0, LocalKems(KEM(fleet.scheme, "cpu", threads=1)), _AT_ONCE)


def _send_offers(parent: Connection, fleet: Fleet) -> None:
    for first in range(0, len(fleet.sensors), _GROUP):
        parent.send(_drain(_sensors(fleet, first)))
    parent.send([])


def _gateway_with_offers(fleet: Fleet, kems: LocalKems, witnesses: Node) -> Node:
    """The other sensors live in other processes, so that their memory is not counted."""
    count = min(default_threads(), _MOST_CHILDREN)
    shares = (fleet.sensors[_GROUP + i :: count] for i in range(count))
    with ExitStack() as stack:
        pipes = [
            stack.enter_context(child(_send_offers, replace(fleet, sensors=share)))
            for share in shares
            if share
        ]
        gateway = Node(fleet, True, 0, kems, _AT_ONCE)
        rounds = itertools.zip_longest(*(iter(partial(hear, pipe), []) for pipe in pipes))
        for offers in itertools.chain([_drain(witnesses)], itertools.chain.from_iterable(rounds)):
            gateway.receive_many(offers or [], 0)
    return gateway


def measure(scheme: str, device: str, count: int) -> Figure:
    """The first group's sensors stay, and check their KEYs by finishing the handshake."""
    fleet, kem = Fleet.new(count, 1, scheme), KEM(scheme, device)
    kems, witnesses = _TimedKems(kem), _sensors(fleet, 0)
    gateway = _gateway_with_offers(fleet, kems, witnesses)

    kept: list[tuple[bytes, bytes]] = []
    made, more, start = 0, True, time.perf_counter()
    while more:
        more = gateway.work(0)
        made += [message[1] for _, message in gateway.outbox].count(Type.KEY)
        kept = kept or list(gateway.outbox)[:_GROUP]
        gateway.outbox.clear()
    seconds = time.perf_counter() - start

    witnesses.receive_many(kept, 0)
    gateway.receive_many(_drain(witnesses), 0)
    if (made, gateway.counts["refreshes"]) != (count, min(count, _GROUP)):
        raise WrongResultError("the gateway's KEY messages are wrong")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    return Figure(kem.name, kem.device, count, seconds, kems.seconds, peak)
