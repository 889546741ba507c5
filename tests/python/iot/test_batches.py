"""What a node does for many sensors at once: checks, pacing, and KEM calls beside its loop."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from network import Network
from programs import eventually
from tensorkem.iot import Fleet, Node, Sensor, symmetric
from tensorkem.iot.reports import Drop
from tensorkem.iot.wire import Type


def test_a_forgery_in_a_batch_fails_alone(mode):
    network = Network(mode, sensors=40)
    network.run(5)
    payloads = [bytes([i]) * (1 + i % 3 * 50) for i in range(40)]
    for sensor, payload in zip(network.ids, payloads, strict=True):
        network.sensors.send(sensor, payload, network.now)
    tagged = network.sent(Type.OFFER if mode == 1 else Type.KEY)[:40]
    batch = [*network.sensors.outbox, *(entry[1:] for entry in tagged)]
    for place in 17, 57:
        sensor, message = batch[place]
        batch[place] = sensor, message[:-1] + bytes([message[-1] ^ 1])
    network.gateway.receive_many(batch, network.now)
    assert [payload for _, payload in network.gateway.inbox] == payloads[:17] + payloads[18:]
    assert network.gateway.reports.drops == {Drop.FORGED: 1, Drop.WRONG_PSK: 1}


def test_an_invalid_key_in_a_batch_fails_alone():
    network = Network(1, sensors=3)
    network.sensors.work(0)
    offers, bad = list(network.sensors.outbox), network.fleet.sensors[1]
    body = offers[1][1][:55].ljust(len(offers[1][1]) - 32, b"\xff")
    link = symmetric.links(network.fleet, [bad.id], [bad.psk])
    offers[1] = bad.id, symmetric.protect(link, [body], True)[0]
    network.gateway.receive_many(offers, 0)
    network.gateway.work(0)
    sent = {sensor: message[1] for sensor, message in network.gateway.outbox}
    assert [sent[sensor] for sensor in network.ids] == [Type.KEY, Type.ASK, Type.KEY]
    assert network.gateway.counts["invalid keys"] == 1


def test_ids_and_psks_of_other_sizes_are_refused():
    sensors = [Sensor(bytes(16), bytes(31)), Sensor(bytes([1] * 16), bytes(33))]
    with pytest.raises(ValueError, match="psks of 32"):
        Node(replace(Fleet.new(0), sensors=sensors), True, 0)


def test_silent_sensors_are_greeted_at_a_steady_rate(mode):
    gateway = Node(Fleet.new(2500, mode), True, 0)
    for step in range(100):
        gateway.work(step / 100)
        assert len(gateway.outbox) == 500 * (1 + step // 25)


def test_sensors_that_answer_make_room_at_once(mode):
    network = Network(mode, sensors=1200, starts_per_second=1)
    network.run(0.01, step=0.01)
    assert len(network.history) == 2 * 500
    network.run(0.2, step=0.01)
    assert network.gateway.counts["refreshes"] == 1200


@pytest.fixture
def slow(mode, monkeypatch):
    """A network whose gateway is in a KEM call for its second sensor, and the end of that call."""
    network, may_end = Network(mode, sensors=2), threading.Event()
    network.run(5)
    work, name = network.gateway.kem_work, "encapsulate" if mode == 1 else "decapsulate"
    call = getattr(work.kems, name)
    monkeypatch.setattr(work.kems, name, lambda *given: may_end.wait(60) and call(*given))
    first, second = network.fleet.sensors
    for sensors in [first], [first, second]:
        network.sensors.provision(replace(network.fleet, sensors=sensors), network.now)

    def finish():
        may_end.set()
        eventually(lambda: network.run(1) or not work.is_waiting)
        work.executor = None
        network.run(20)

    with ThreadPoolExecutor(1) as work.executor:
        network.run(3)
        assert work.is_waiting
        yield network, finish
        may_end.set()


def test_readings_flow_during_a_slow_call(slow):
    network, finish = slow
    network.sensors.send(network.ids[0], b"meanwhile", network.now)
    network.run(1)
    assert network.delivered[True] == [(network.ids[0], b"meanwhile")]
    finish()
    assert network.talks()


def test_a_sensor_may_restart_during_a_slow_call(slow):
    network, finish = slow
    network.restart(False)
    network.run(3)
    finish()
    assert network.talks()


def test_a_sensor_that_is_revoked_during_a_slow_call_gets_nothing(slow):
    network, finish = slow
    network.gateway.provision(
        replace(network.fleet, sensors=network.fleet.sensors[:1]), network.now
    )
    before = len(network.history)
    finish()
    assert (False, network.ids[1]) not in [entry[:2] for entry in network.history[before:]]
