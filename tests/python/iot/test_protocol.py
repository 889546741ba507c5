import itertools
from dataclasses import replace

import pytest

from network import Network
from tensorkem.iot import Fleet, Sensor, wire
from tensorkem.iot.reports import Drop
from tensorkem.iot.wire import Type

pytestmark = pytest.mark.usefixtures("no_nonce_is_used_twice")


def test_refreshes_come_on_time_and_lose_no_reading(mode):
    network = Network(mode, sensors=3, refresh_seconds=10)
    network.run(4)
    assert all(network.talks() for _ in range(100))
    assert network.gateway.counts["refreshes"] == network.sensors.counts["refreshes"] == 3 * 8
    offered = {message[55:-32] for _, _, message in network.sent(Type.OFFER)}
    assert len(offered) == (3 * 9 if mode == 1 else 1)


@pytest.mark.parametrize("kind", list(Type))
def test_any_message_may_be_lost_many_times(mode, kind):
    network, losses = Network(mode), itertools.count()
    network.delays = lambda message: [] if message[1] == kind and next(losses) < 6 else [0]
    network.run(400, step=1)
    assert network.sensors.send(network.ids[0], b"kept", network.now)
    network.run(200, step=1)
    assert network.delivered[True] == [(network.ids[0], b"kept")]
    assert network.sensors.unacknowledged == 0
    network.delays = lambda _: [0]
    assert network.talks()


@pytest.mark.parametrize("is_gateway", [True, False])
@pytest.mark.parametrize("moment", range(8))
def test_either_side_may_restart_at_any_step(mode, is_gateway, moment):
    network = Network(mode)
    network.run(moment / 4)
    network.restart(is_gateway)
    network.run(15)
    assert network.talks()


def test_every_altered_byte_is_dropped(keyed):
    dropped, sent = (keyed.gateway.counts + keyed.sensors.counts)["dropped"], len(keyed.history)
    keyed.delays = lambda _: []
    keyed.sensors.send(keyed.ids[0], b"never delivered", keyed.now, acknowledged=False)
    keyed.run(0.25)
    forgeries = 0
    for kind in Type:
        to_gateway, sensor, message = keyed.sent(kind)[-1]
        flips = [
            message[:i] + bytes([message[i] ^ 1]) + message[i + 1 :] for i in range(len(message))
        ]
        for forged in [*flips, message[:-1], message + b"\0", b""]:
            keyed.inject(to_gateway, sensor, forged)
        keyed.inject(not to_gateway, sensor, message)
        keyed.inject(to_gateway, bytes(16), message)
        forgeries += len(message) + 5
    keyed.run(1)
    assert (keyed.gateway.counts + keyed.sensors.counts)["dropped"] == dropped + forgeries
    assert len(keyed.history) == sent + 1


def test_a_message_is_bound_to_its_sensor(mode):
    network = Network(mode, sensors=2)
    network.run(5)
    for to_gateway, sensor, message in network.history:
        network.inject(to_gateway, network.ids[sensor == network.ids[0]], message)
    network.run(1)
    assert (network.gateway.counts + network.sensors.counts)["dropped"] == len(network.history)


@pytest.mark.parametrize("restarted", [None, True, False])
def test_replaying_everything_delivers_nothing_and_locks_nobody_out(keyed, restarted):
    if restarted is not None:
        keyed.restart(restarted)
    delivered = {side: list(got) for side, got in keyed.delivered.items()}
    for i, entry in enumerate(keyed.history):
        keyed.inject(*entry, delay=i / 2)
    keyed.run(30)
    assert keyed.delivered == delivered
    assert keyed.talks()


def test_a_stale_key_does_not_crowd_out_the_answer_to_an_ask(keyed):
    keyed.restart(keyed.fleet.mode == 2)
    keyed.run(5)
    before = len(keyed.sent(Type.OFFER))
    for kind in Type.KEY, Type.ASK:
        keyed.inject(*keyed.sent(kind)[0])
    keyed.run(0.25)
    ask = keyed.sent(Type.ASK)[0][2][6:22]
    assert ask in [message[7:23] for _, _, message in keyed.sent(Type.OFFER)[before:]]


def test_the_window_takes_late_readings_once(keyed):
    for i in range(70):
        keyed.sensors.send(keyed.ids[0], bytes([i]), keyed.now, acknowledged=False)
    messages = list(keyed.sensors.outbox)
    for sensor, message in messages[::-1] * 2:
        keyed.gateway.receive(sensor, message, keyed.now)
    assert [payload[0] for _, payload in keyed.gateway.inbox] == list(range(69, 5, -1))


def test_a_failed_decapsulation_is_recovered(mode, monkeypatch):
    network = Network(mode)
    with monkeypatch.context() as patch:
        patch.setattr(
            network.holder.kem_work.kems, "decapsulate", lambda _, cts: [bytes(32)] * len(cts)
        )
        network.run(5)
    assert not network.talks()
    network.run(120)
    assert network.talks()


def test_an_outage_of_the_kem_loses_nothing(mode, monkeypatch):
    def fail(*_):
        raise RuntimeError("the service is down")

    network = Network(mode)
    with monkeypatch.context() as patch:
        patch.setattr(network.maker.kem_work.kems, "encapsulate", fail)
        with pytest.raises(RuntimeError):
            network.run(5)
    network.run(5)
    assert network.talks()


def test_readings_survive_refreshes_whose_data_is_lost(mode):
    """The maker gets several epochs ahead, while the holder still sends under its old one."""
    network = Network(mode, refresh_seconds=10)
    network.run(5)
    assert network.talks()
    network.delays = lambda message: [] if len(message) == wire.DATA_OVERHEAD else [0]
    network.run(60)
    assert network.maker.counts["refreshes"] >= network.holder.counts["refreshes"] + 4
    network.holder.send(network.ids[0], b"late", network.now)
    network.run(1)
    assert network.delivered[mode == 1][-1] == (network.ids[0], b"late")


def test_a_delayed_data_cannot_bring_an_old_epoch_back(mode):
    network = Network(mode, refresh_seconds=10)
    network.delays = lambda message: [] if message[1] == Type.DATA else [0]
    network.run(14)
    assert (network.maker.counts["refreshes"], network.holder.counts["refreshes"]) == (2, 0)
    for entry in network.sent(Type.DATA)[::-1]:
        network.inject(*entry)
    network.run(0.25)
    assert network.holder.counts["refreshes"] == 1


def test_keys_wear_out_and_expire(mode):
    network = Network(mode, refresh_messages=5, expiry_messages=10, expiry_seconds=4000)
    network.run(5)
    assert all(network.talks() for _ in range(6))
    network.run(2)
    assert network.gateway.counts["refreshes"] > 1
    network.delays = lambda _: []
    sent = [network.sensors.send(network.ids[0], b"x", network.now, False) for _ in range(20)]
    assert sum(sent) <= 10
    network.run(4000, step=50)
    assert not network.gateway.has_key(network.ids[0], network.now)
    network.delays = lambda _: [0]
    network.run(800, step=1)
    assert network.talks()


def test_the_gateway_rotates_its_key_pair():
    network = Network(2, refresh_seconds=30, rotate_seconds=50, retire_seconds=10)
    network.run(5)
    assert all(network.talks() for _ in range(160))
    assert len({message[55:-32] for _, _, message in network.sent(Type.OFFER)}) == 3
    assert network.gateway.counts["refreshes"] == 5


def test_a_psk_is_replaced_and_a_sensor_revoked(keyed):
    old, (sensor,) = keyed.fleet, keyed.fleet.sensors
    both = replace(old, sensors=[Sensor(sensor.id, bytes(range(32)), sensor.psk)])
    keyed.gateway.provision(both, keyed.now)
    assert keyed.talks()
    keyed.fleet = replace(old, sensors=[Sensor(sensor.id, bytes(range(32)))])
    keyed.restart(False)
    keyed.run(10)
    assert keyed.talks()

    new, keyed.fleet = keyed.sensors, old
    keyed.restart(False)
    keyed.run(30)
    assert not keyed.sensors.has_key(sensor.id, keyed.now)
    keyed.nodes[False] = new
    keyed.run(5)
    assert keyed.talks()
    keyed.gateway.provision(replace(old, sensors=[]), keyed.now)
    assert not keyed.talks()


def test_a_reload_does_not_bring_a_previous_psk_back(mode):
    network = Network(mode, expiry_seconds=4000)
    old, (sensor,) = network.fleet, network.fleet.sensors
    network.fleet = replace(old, sensors=[Sensor(sensor.id, bytes(32))])
    network.restart(False)
    both = replace(old, sensors=[Sensor(sensor.id, bytes(32), sensor.psk)])
    network.gateway.provision(both, network.now)
    network.run(5)
    assert list(network.gateway.retired) == both.sensors
    network.fleet = old
    network.restart(False)
    network.run(5000, step=50)  # The gateway's session key expires.
    network.gateway.provision(both, network.now)
    network.run(30)
    assert not network.sensors.has_key(sensor.id, network.now)


def test_drops_are_named_at_a_bounded_rate(keyed, caplog):
    for number in range(1000):
        keyed.inject(True, number.to_bytes(16), b"noise")
        keyed.inject(True, keyed.ids[0], b"noise")
    keyed.run(1)
    assert len(caplog.messages) == 10 + 1
    assert caplog.messages[0].startswith(f"sensor {'0' * 32}: dropped a message: the sensor is not")
    assert caplog.messages[1].startswith(f"sensor {keyed.ids[0].hex()}: dropped a message: wrong")
    keyed.run(60, step=1)
    assert caplog.messages[11:] == ["1989 more warnings like those were left out"]
    drops = keyed.gateway.reports.drops
    assert (drops[Drop.UNKNOWN_SENSOR], drops[Drop.MALFORMED]) == (1000, 1000)


@pytest.mark.parametrize("seed", range(25))
def test_chaos_with_unacknowledged_payloads(mode, seed):
    network = Network(mode, sensors=2, seed=seed, refresh_seconds=(20, 3600)[seed % 2])
    chance, numbers = network.random, itertools.count()
    network.delays = lambda _: [chance.expovariate(0.5) for _ in range(chance.choice([0, 1, 1, 2]))]
    sent = {True: set(), False: set()}
    for _ in range(100):
        network.run(1, step=0.5)
        is_gateway = chance.random() < 0.5
        reading = chance.choice(network.ids), b"%d" % next(numbers)
        network.nodes[is_gateway].send(*reading, network.now, acknowledged=False)
        sent[not is_gateway].add(reading)
        network.inject(*chance.choice(network.history))
        if chance.random() < 0.04:
            network.restart(is_gateway)
    for side, got in network.delivered.items():
        assert len(set(got)) == len(got)
        assert set(got) <= sent[side]
    network.delays = lambda _: [0]
    network.run(200, step=1)
    assert network.talks()


def test_mode_2_refuses_keys_that_are_for_one_use():
    with pytest.raises(ValueError, match="forbids"):
        Fleet.new(1, 2, "eFrodoKEM-640-AES")


def test_an_ack_does_not_revive_a_key_that_has_expired(mode):
    network = Network(mode, refresh_seconds=10, expiry_seconds=20)
    network.delays = lambda message: [0] if not network.sent(Type.ACK) else []
    network.run(25)
    network.inject(*network.sent(Type.ACK)[0])
    network.run(0.25)
    assert network.maker.counts["refreshes"] == 0
