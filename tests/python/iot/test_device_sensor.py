"""The C sensor, beside the Python node and on its own."""

import itertools
import math
import os
import random
from collections import deque
from contextlib import closing
from dataclasses import replace
from functools import reduce
from operator import xor

import pytest

from kit import Kit, Result
from network import Network
from tensorkem.iot import Fleet, Node, Sensor, policy
from tensorkem.iot.reports import Drop
from tensorkem.iot.wire import Type

RESULTS = {Drop.WRONG_PSK: Result.WRONG_TAG} | {
    drop: Result[drop.name] for drop in Drop if drop.name in Result.__members__
}


class Twin:
    """A sensor's node that has the C code do each step too, and requires the same outcome."""

    def __init__(self, network, kit):
        self._kit, self._drawn, self._id = kit, deque(), network.ids[0]
        self.node = Node(network.fleet, False, network.now, None, network.policy, self._draw)
        self.inbox, self.outbox, self.counts = deque(), deque(), self.node.counts
        kit.random = self._draw_again
        p = network.policy
        limits = 1000 * p.refresh_seconds, p.refresh_messages, 1000 * p.expiry_seconds
        assert kit.start_sensor(network.fleet, limits=(*limits, p.expiry_messages)) is Result.OK

    def receive_many(self, messages, now):
        self.work(now)
        for sensor, message in messages:
            before = self.node.reports.drops.copy()
            self.node.receive(sensor, message, now)
            expected = [RESULTS[drop] for drop in self.node.reports.drops - before] or [Result.OK]
            assert [self._kit("receive", message, round(1000 * now))] == expected
            self.work(now)

    def send(self, sensor, payload, now, acknowledged=True):
        self.work(now)
        if is_taken := self.node.send(sensor, payload, now, acknowledged):
            call = "send" if acknowledged else "send_once"
            assert self._kit(call, payload, round(1000 * now)) is Result.OK
            self.work(now)
        return is_taken

    def reconnect(self, largest_payload):
        self.node.sender.largest_payload = largest_payload
        self.node.sender.start_over()
        self._kit("connected", largest_payload + 87 + 44)

    def work(self, now):
        """The C code is called only when it has asked to be."""
        kit, node, ms = self._kit, self.node, round(1000 * now)
        while node.work(now):
            pass
        while (status := kit.status(ms))[3] <= ms:
            assert kit("work", ms) is Result.OK
        assert kit.take() == [message for _, message in node.outbox]
        assert kit.delivered == [payload for _, payload in node.inbox]
        held = node.unacknowledged
        assert status[:3] == (node.has_key(self._id, now), held, node.counts["given up"])
        assert not self._drawn
        self.outbox += node.outbox
        self.inbox += node.inbox
        for done in node.outbox, node.inbox, kit.delivered:
            done.clear()

    def _draw(self, size):
        self._drawn.append(os.urandom(size))
        return self._drawn[-1]

    def _draw_again(self, size):
        assert len(self._drawn[0]) == size
        return self._drawn.popleft()


class TwinNetwork(Network):
    def __init__(self, kit, *arguments, **options):
        self._kit = kit
        super().__init__(*arguments, **options)

    def new_node(self, is_gateway):
        return super().new_node(True) if is_gateway else Twin(self, self._kit)


@pytest.fixture
def twins(mode, monkeypatch):
    """Makes a network whose nodes have the jitter that the C code takes from its id."""

    def make(kit, seed=0, scheme="ML-KEM-512", **limits):
        sensor = Sensor(random.Random(seed).randbytes(16), os.urandom(32))
        fleet = replace(Fleet.new(0, mode, scheme), sensors=[sensor])
        network = TwinNetwork(kit, mode, seed=seed, fleet=fleet, **limits)
        share = reduce(xor, network.ids[0]) / 1024
        monkeypatch.setattr(policy, "jittered", lambda s: s + math.ceil(1000 * s * share) / 1000)
        return network

    return make


@pytest.fixture
def on_host():
    with closing(Kit("host")) as kit:
        yield kit


def run_chaos(network, seed, rounds):
    """Loss, delay, copies, replay, damage, outages, new connections and restarts."""
    chance, numbers, (sensor,) = network.random, itertools.count(), network.ids

    def delays(_):
        return [chance.expovariate(seed % 3 + 0.5) for _ in range(chance.choice([0, 1, 1, 1, 2]))]

    for _ in range(rounds):
        network.delays, network.takes_readings = delays, chance.random() < 0.8
        network.run(1, step=0.5)
        for _ in range(chance.choice([0, 1, 1, 5])):
            node, payload = network.nodes[chance.random() < 0.2], b"%d" % next(numbers)
            if len(payload) <= network.sensors.node.sender.largest_payload:
                node.send(sensor, payload, network.now, acknowledged=chance.random() < 0.9)
        to_gateway, _, old = chance.choice(network.history)
        at = chance.randrange(len(old))
        damaged = [old[:at], old[:at] + bytes([old[at] ^ 1]) + old[at + 1 :]]
        network.inject(
            to_gateway ^ (chance.random() < 0.1), sensor, chance.choice([old, old, *damaged])
        )
        match chance.randrange(80):
            case 0 | 1 as side:
                network.restart(bool(side))
            case 2 | 3:
                network.sensors.reconnect(chance.choice([2, 64, 64]))
            case 4:
                network.delays = lambda _: []
                network.run(chance.choice([20, 130, 900]), step=10)
    network.delays, network.takes_readings = lambda _: [0], True
    network.sensors.reconnect(64)
    network.run(500, step=5)
    network.run(30)
    assert network.sensors.node.unacknowledged == 0
    assert network.sensors.counts["refreshes"] > 0


LIMITS = [
    {},
    {"refresh_seconds": 20},
    {"refresh_seconds": 10, "expiry_seconds": 70},
    {"refresh_messages": 12, "expiry_messages": 20},
]


@pytest.mark.parametrize("seed", range(16))
def test_it_agrees_with_the_node_in_chaos(twins, on_host, seed):
    run_chaos(twins(on_host, seed, **LIMITS[seed % 4]), seed, 150)


@pytest.mark.parametrize("name", ["Saber", "X25519MLKEM768", "NTRU-HPS-2048-509"])
def test_it_agrees_on_each_target_with_other_kems(twins, kit, name):
    run_chaos(twins(kit, 1, name, refresh_seconds=20), 1, 30)


@pytest.mark.parametrize("lost", [Type.DATA, Type.ACK, Type.OFFER])
def test_it_agrees_when_one_end_gets_epochs_ahead(twins, on_host, lost):
    network = twins(on_host, refresh_seconds=10)
    network.run(5)
    assert network.talks()
    network.delays = lambda message: [] if message[1] == lost else [0]
    network.run(80, step=0.5)
    for entry in network.history[::-1]:
        network.inject(*entry)
    network.delays = lambda _: [0]
    network.run(100, step=0.5)
    assert network.talks()


class Pair:
    """The C sensor alone, with a gateway."""

    def __init__(self, kit, mode, **options):
        self.kit, self.fleet, self.ms = kit, Fleet.new(1, mode), 0
        self.gateway, self.got = Node(self.fleet, True, 0), []
        assert kit.start_sensor(self.fleet, **options) is Result.OK

    def run(self, seconds):
        """Gives the sensor's results."""
        results, id = set(), self.fleet.sensors[0].id
        for _ in range(4 * seconds):
            self.ms += 250
            while self.gateway.outbox:
                results.add(self.kit("receive", self.gateway.outbox.popleft()[1], self.ms))
            results.add(self.kit("work", self.ms))
            self.gateway.receive_many([(id, each) for each in self.kit.take()], self.ms / 1000)
            self.got += [payload for _, payload in self.gateway.inbox]
            self.gateway.inbox.clear()
            self.gateway.work(self.ms / 1000)
        return results


def test_a_small_ring_takes_readings_before_its_key_and_wraps(kit, mode):
    pair, waiting = Pair(kit, mode, largest=4, readings=3), deque(b"%04d" % i for i in range(10))
    expected = list(waiting)
    assert kit("send_once", b"x", 0) is Result.LATER
    assert [kit("send", each, 0) for each in (b"", b"12345")] == [Result.INVALID] * 2
    while waiting:
        if kit("send", waiting[0], pair.ms) is Result.OK:
            waiting.popleft()
        else:
            assert kit.status(pair.ms)[1] == 3
            pair.run(1)
    pair.run(2)
    assert (pair.got, kit.status(pair.ms)[1]) == (expected, 0)
    for payload in b"12345", b"1234":
        pair.gateway.send(pair.fleet.sensors[0].id, payload, pair.ms / 1000)
    assert (pair.run(1), kit.delivered) == ({Result.OK, Result.TOO_LONG}, [b"1234"])


def test_secrets_are_wiped(kit, mode):
    pair = Pair(kit, mode)
    kit("send", b"a private reading", 0)
    assert b"a private reading" in kit.memory()
    pair.run(5)
    assert pair.got == [b"a private reading"]
    left = [secret in kit.memory() for secret in (*pair.got, *kit.secrets)]
    assert left == [False] * (len(left) - 1) + [mode == 1]  # The next offer's secret key.
    kit("erase")
    assert not any(kit.memory())


def test_any_callback_may_fail(mode):
    """Each attempt fails a later call, until one gets through all of a handshake and a reading."""
    with closing(Kit("cortex-m4")) as kit:
        for doomed in itertools.count(0, 3):
            calls, pair = itertools.count(), Pair(kit, mode, readings=1)
            kit.fails = lambda _, calls=calls, doomed=doomed: next(calls) == doomed
            while kit("send", b"kept", 0) is not Result.OK:
                pass
            pair.run(12)
            assert pair.got == [b"kept"]
            assert not {Drop.WRONG_PSK, Drop.FORGED} & set(pair.gateway.reports.drops)
            if next(calls) <= doomed:
                break
    assert doomed > 20


@pytest.mark.parametrize(
    "wrong",
    [
        {"shortfall": 1},
        {"readings": 0},
        {"readings": 1025},
        {"largest": 0},
        {"largest": 16385, "readings": 1},
        {"limits": (0, 0, 86_400_001, 0)},
        {"limits": (0, 0, 0, 2**24 + 1)},
    ],
)
def test_bad_settings_are_refused(on_host, mode, wrong):
    assert on_host.start_sensor(Fleet.new(1, mode), **wrong) is Result.INVALID
