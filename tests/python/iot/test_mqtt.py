"""`Connection`, against what Mosquitto can be told to do."""

import json
import signal
import socket
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from paho.mqtt.publish import single

from programs import eventually, find, free_port
from tensorkem.iot import Fleet, Node, mqtt
from tensorkem.iot.mqtt import Connection, clock
from tensorkem.service.local import self_signed


class Ends:
    """A gateway and one sensor, stepped in turn."""

    def __init__(self, url, **options):
        fleet = Fleet.new(1)
        self.id, self.got = fleet.sensors[0].id, []
        self.gateway, self.sensor = (
            Connection(Node(fleet, side, clock()), url, **options) for side in (True, False)
        )

    def until(self, condition, *connections):
        def step():
            for connection in (connections or (self.gateway, self.sensor)) * 10:
                connection.step(0)
            self.got += [payload for _, payload in self.gateway.node.inbox]
            self.gateway.node.inbox.clear()
            return condition()

        eventually(step, seconds=60)

    def send(self, payload, **options):
        self.until(lambda: self.sensor.node.send(self.id, payload, clock(), **options))


@pytest.fixture
def connect(broker):
    made = []

    def connect(*settings, url=broker.url, **options):
        broker.crash()
        broker.start(*settings)
        made.append(Ends(url, **options))
        return made[-1]

    yield connect
    for ends in made:
        ends.gateway.close(0)
        ends.sensor.close(0)


def cut(connection):
    connection._stream._socket.shutdown(socket.SHUT_RDWR)


def test_a_cut_link_loses_not_even_unacknowledged_readings(connect):
    ends = connect()
    ends.send(b"before", acknowledged=False)
    ends.until(lambda: ends.got)
    cut(ends.gateway)
    ends.until(lambda: not ends.gateway.is_up, ends.gateway)
    assert ends.sensor.node.send(ends.id, b"while away", clock(), acknowledged=False)
    ends.until(lambda: not (ends.sensor.node.outbox or ends.sensor._unacknowledged), ends.sensor)
    cut(ends.sensor)
    assert ends.sensor.node.send(ends.id, b"into the cut", clock(), acknowledged=False)
    ends.send(b"after")
    ends.until(lambda: not ends.sensor.node.unacknowledged)
    assert ends.got == [b"before", b"while away", b"into the cut", b"after"]


def test_readings_outlast_a_queue_that_overflows(connect, monkeypatch):
    monkeypatch.setattr(mqtt, "_RECEIVE_MAXIMUM", 10)
    ends, readings = connect("max_queued_messages 20"), [b"%d" % i for i in range(50)]
    ends.send(readings[0])
    ends.until(lambda: not ends.sensor.node.unacknowledged)
    for reading in readings[1:]:
        assert ends.sensor.node.send(ends.id, reading, clock())
    ends.until(lambda: not (ends.sensor.node.outbox or ends.sensor._unacknowledged), ends.sensor)
    ends.until(lambda: not ends.sensor.node.unacknowledged)
    assert ends.got == readings


def test_what_is_repeated_into_a_stalled_broker_arrives_once(connect, broker):
    ends = connect()
    ends.until(lambda: ends.sensor.node.has_key(ends.id, clock()))
    broker.send_signal(signal.SIGSTOP)
    ends.send(b"once")
    ends.until(lambda: ends.sensor.node.counts["timeouts"])
    broker.send_signal(signal.SIGCONT)
    ends.until(lambda: ends.gateway.node.counts["dropped"] and not ends.sensor.node.unacknowledged)
    assert ends.got == [b"once"]


def test_the_broker_s_keep_alive_is_followed(connect):
    ends = connect("max_keepalive 10")
    ends.until(lambda: ends.sensor.is_up)
    assert ends.sensor._keep_alive == 10


def test_a_broker_that_comes_back_with_lower_limits(connect, broker):
    ends = connect()
    ends.send(b"first")
    ends.until(lambda: not ends.sensor.node.unacknowledged)
    broker.crash()
    for payload in bytes(5000), b"last":
        assert ends.sensor.node.send(ends.id, payload, clock())
    broker.start("max_packet_size 2000", "max_qos 0")
    ends.until(lambda: not ends.sensor.node.unacknowledged)
    assert ends.got == [b"first", b"last"]
    assert (ends.sensor.node.counts["given up"], ends.sensor.node.counts["connections"]) == (1, 2)


def test_a_limit_that_the_broker_does_not_announce(connect, caplog):
    ends = connect("message_size_limit 2000")
    ends.until(lambda: ends.sensor.node.has_key(ends.id, clock()))
    for payload in bytes(5000), bytes(3000), b"last":
        assert ends.sensor.node.send(ends.id, payload, clock())
    ends.until(lambda: not ends.sensor.node.unacknowledged)
    assert ends.got == [b"last"]
    assert ends.sensor.node.counts["given up"] == 2
    for reading in "0, of 5000 bytes", "1, of 3000 bytes":
        assert f"gave up its reading {reading}" in caplog.text


def test_one_cause_of_a_lost_broker_hides_no_other(connect, broker, caplog):
    ends = connect()
    ends.until(lambda: ends.gateway.is_up, ends.gateway)
    broker.crash()
    Path("users").touch()
    broker.start("user root", f"password_file {Path('users').absolute()}", "allow_anonymous false")
    ends.until(
        lambda: ends.gateway.node.reports._unsaid or "authorized" in caplog.text, ends.gateway
    )
    assert "it refuses the connection: not authorized" in caplog.text


def test_warnings_that_were_left_out_are_counted_at_the_end(connect, caplog):
    gateway = connect().gateway
    gateway.node.receive_many([(number.to_bytes(16), b"noise") for number in range(25)], clock())
    gateway.close(0)
    assert caplog.messages[10:] == ["15 more warnings like those were left out"]


def test_a_handshake_that_cannot_fit_is_named(connect, caplog):
    ends = connect("max_packet_size 1000")
    ends.until(lambda: "message of 1271 bytes, as the broker takes at most 913" in caplog.text)
    assert ends.sensor.node.counts["connections"] == 1


def test_a_refused_subscription_is_tried_again(connect, broker, scratch, caplog):
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"))
    control = {"acltype": "publishClientSend", "topic": "$CONTROL/#", "allow": True}
    rules = {
        "defaultACLAccess": {"publishClientSend": True, "publishClientReceive": True},
        "roles": [{"rolename": "all", "acls": [control]}],
        "groups": [{"groupname": "all", "roles": [{"rolename": "all"}]}],
        "anonymousGroup": "all",
    }
    (scratch / "rules.json").write_text(json.dumps(rules))
    ends = connect("user root", f"plugin {plugin}", f"plugin_opt_config_file {scratch}/rules.json")
    ends.until(lambda: caplog.text.count("refuses the subscription") == 2)
    assert not ends.gateway.is_up

    allow = {"command": "setDefaultACLAccess", "acls": [{"acltype": "subscribe", "allow": True}]}
    topic, message = "$CONTROL/dynamic-security/v1", json.dumps({"commands": [allow]})
    single(topic, message, qos=1, hostname="127.0.0.1", port=broker.port)
    ends.send(b"at last")
    ends.until(lambda: ends.got == [b"at last"])


def test_a_broker_that_falls_silent_is_given_up(connect, broker, monkeypatch, caplog):
    monkeypatch.setattr(mqtt, "_KEEP_ALIVE_SECONDS", 1)
    ends, later = connect(), clock() + 3
    ends.until(lambda: clock() > later)
    assert (ends.gateway.is_up, ends.gateway.node.counts["connections"]) == (True, 1)
    broker.send_signal(signal.SIGSTOP)
    ends.until(lambda: "lost the broker: it does not answer" in caplog.text)
    broker.send_signal(signal.SIGCONT)
    ends.send(b"again")
    ends.until(lambda: ends.got == [b"again"])


@pytest.mark.parametrize("wrong", [None, "password", "authority"])
def test_tls_and_a_password(connect, scratch, caplog, wrong):
    (certificate, key), port = self_signed(scratch), free_port()
    subprocess.run([find("mosquitto_passwd"), "-c", "-b", "users", "a@b", "pässword"], check=True)
    settings = f"password_file {scratch}/users", f"listener {port} 127.0.0.1", "user root"
    ends = connect(
        *settings,
        f"certfile {certificate}",
        f"keyfile {key}",
        url=f"mqtts://a%40b@127.0.0.1:{port}",
        password="other" if wrong == "password" else "pässword",
        tls=None if wrong == "authority" else ssl.create_default_context(cafile=certificate),
    )
    if wrong:
        cause = "connection: not authorized" if wrong == "password" else "certificate verify failed"
        ends.until(lambda: cause in caplog.text)
        return
    readings = [bytes([i]) * 16_000 for i in range(200)]
    ends.send(readings[0])
    for reading in readings[1:]:
        assert ends.sensor.node.send(ends.id, reading, clock())
    ends.until(lambda: not ends.sensor.node.unacknowledged)
    assert ends.got == readings


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n".ljust(200), "does not speak MQTT 5"),
        (b"\x30\xff\xff\xff\x7f".ljust(50_000), "too long"),
        (b"", "closed the connection"),
    ],
    ids=["http", "endless", "nothing"],
)
def test_a_server_that_is_no_broker_is_named(caplog, reply, cause):
    def serve():
        with listener.accept()[0] as peer:
            peer.recv(1000)
            peer.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        ends = Ends(f"127.0.0.1:{listener.getsockname()[1]}")
        ends.until(lambda: cause in caplog.text, ends.gateway)
