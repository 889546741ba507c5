"""`gateway` and `sensor` over Mosquitto."""

import base64
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from programs import eventually, free_port
from support import run_cli
from tensorkem.iot import Fleet, Sensor
from tensorkem.service.local import LocalServer


def parsed(lines):
    rows = map(json.loads, lines)
    return [(row["sensor"], base64.b64decode(row["payload"]), row["id"]) for row in rows]


def readings():
    """Without the line that is being written, and any that a crash tore."""
    return parsed(re.findall(r"(?m)^{.*}\n", Path("gateway.out").read_text()))


def payloads():
    return [payload for _, payload, _ in readings()]


def logged(role, text):
    return eventually(lambda: text in Path(f"{role}.log").read_text())


def numbers(count):
    return [b"%d" % number for number in range(count)]


def feed(sensor, lines):
    sensor.stdin.write(b"".join(line + b"\n" for line in lines))
    sensor.stdin.flush()


def finish(sensor):
    sensor.stdin.close()
    return sensor.wait(120)


def hear_from(count):
    known = len(readings())
    eventually(lambda: len({sensor for sensor, *_ in readings()[known:]}) == count, seconds=60)


@pytest.mark.parametrize("mode", [1, 2])
def test_a_fleet_outlasts_restarts_of_all_three_parts(start, broker, mode):
    run_cli("provision", "fleet.csv", "--count", 20, "--mode", mode)
    gateway = start("gateway", "--refresh", 2)
    sensors = start("sensor", "--count", 20, "--every", 0.2, "--refresh", 2)
    hear_from(20)
    sensors.kill()
    start("sensor", "--count", 20, "--every", 0.2)
    hear_from(20)
    broker.crash()
    broker.start()
    eventually(lambda: Path("gateway.log").read_text().count("connected") == 2)
    hear_from(20)
    gateway.kill()
    gateway = start("gateway")
    hear_from(20)

    Path("fleet.csv").write_text("".join(Path("fleet.csv").read_text().splitlines(True)[:7]))
    gateway.send_signal(signal.SIGHUP)
    eventually(lambda: "serving 5 sensors" in Path("gateway.log").read_text())
    hear_from(5)
    gateway.terminate()
    assert gateway.wait(30) == 0
    assert len({id for *_, id in readings()}) == len(set(readings()))


def test_no_line_is_lost_through_stalls_and_crashes(start, broker):
    Fleet.new(1).save(Path("fleet.csv"))
    gateway, sensor = start("gateway"), start("sensor", stdin=subprocess.PIPE)
    lines = numbers(8000)
    feed(sensor, lines[:2000])
    eventually(readings)
    sensor.send_signal(signal.SIGSTOP)
    feed(sensor, lines[2000:3000])
    sensor.send_signal(signal.SIGCONT)
    broker.send_signal(signal.SIGSTOP)
    feed(sensor, lines[3000:4000])
    broker.crash()
    broker.start()
    feed(sensor, lines[4000:6000])
    eventually(lambda: len(readings()) > 4000, seconds=60)
    gateway.send_signal(signal.SIGSTOP)
    feed(sensor, lines[6000:])
    gateway.kill()
    gateway.wait()
    before = payloads()
    assert before == lines[: len(before)]
    with Path("gateway.out").open("a") as out:
        out.write('{"sensor": "torn')
    start("gateway")
    assert finish(sensor) == 0
    assert [payload for _, payload, _ in dict.fromkeys(readings())] == lines


def test_a_slow_reader_holds_the_sensor_back(start):
    Fleet.new(1).save(Path("fleet.csv"))
    gateway = start("gateway", stdout=subprocess.PIPE)
    sensor = start("sensor", stdin=subprocess.PIPE)
    feed(sensor, lines := numbers(3000))  # More than a pipe takes as JSON.
    sensor.stdin.close()
    logged("sensor", "no answer from gateway")
    assert sensor.poll() is None
    got = parsed(gateway.stdout.readline() for _ in lines)
    assert [payload for _, payload, _ in got] == lines
    assert sensor.wait(120) == 0


def test_a_gateway_that_cannot_write_acknowledges_nothing(start, broker):
    Fleet.new(1).save(Path("fleet.csv"))
    with Path("/dev/full").open("w") as full:
        gateway = start("gateway", stdout=full)
    sensor = start("sensor", stdin=subprocess.PIPE)
    feed(sensor, [b"21.5"])
    assert gateway.wait(60) == 1
    logged("gateway", "standard output: No space left")
    broker.crash()  # Or the sensor would wait a while for its receipt.
    sensor.terminate()
    assert sensor.wait(60) == 1
    logged("sensor", "1 of the readings may not have reached the gateway")


def test_a_gateway_says_that_its_reader_has_gone(start):
    Fleet.new(1).save(Path("fleet.csv"))
    gateway = start("gateway", stdout=subprocess.PIPE)
    gateway.stdout.close()
    feed(start("sensor", stdin=subprocess.PIPE), [b"21.5"])
    assert gateway.wait(60) == 1
    logged("gateway", "standard output: its reader has gone")


@pytest.mark.parametrize(("setting", "largest"), [("", 16384), ("max_packet_size 2000", 1869)])
def test_a_line_that_is_too_long_stops_no_other(start, broker, setting, largest):
    Fleet.new(1).save(Path("fleet.csv"))
    broker.crash()
    broker.start(setting)
    start("gateway")
    sensor = start("sensor", stdin=subprocess.PIPE)
    feed(sensor, [b"a" * largest + b"\r", b"b" * (largest + 1), b"c" * 40_000, b"last"])
    assert finish(sensor) == 1
    assert payloads() == [b"a" * largest, b"last"]
    for number in 2, 3:
        logged("sensor", f"line {number} is not sent: it is longer than the {largest} bytes")
    logged("sensor", "2 of the readings")


@pytest.mark.parametrize("mode", [1, 2])
def test_lines_reach_a_gateway_that_uses_the_service(start, broker, scratch, mode):
    Fleet.new(1, mode).save(Path("fleet.csv"))
    with LocalServer(scratch, device="cpu") as server:
        start("gateway", "--service", server.grpc, variables={"TENSORKEM_TOKEN": server.token})
        run_cli("sensor", "--fleet", "fleet.csv", "--broker", broker.url, input="21.5\r\n\n22.0")
        assert payloads() == [b"21.5", b"22.0"]
    (usage,) = server.store.accounts.listing("usage")
    assert usage["operation"] == ("encapsulate" if mode == 1 else "decapsulate")


def test_the_benchmark_goes_through_a_broker(broker):
    done = run_cli("bench", "--refresh", 150, "--broker", broker.url, "--json")
    results = json.loads(done.stdout)["results"]
    assert [(each["sensors"], each["mode"]) for each in results] == [(150, 1), (150, 2)]


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as page:
        families = text_string_to_metric_families(page.read().decode())
    return {
        (each.name.removeprefix("tensorkem_gateway_"), *each.labels.values()): each.value
        for family in families
        for each in family.samples
    }


def test_a_retired_psk_stays_retired_and_the_last_sensor_can_be_revoked(start, broker):
    old, port = Fleet.new(1), free_port()
    (sensor,) = old.sensors
    old.save(Path("old.csv"))
    replace(old, sensors=[Sensor(sensor.id, bytes(32), sensor.psk)]).save(Path("fleet.csv"))
    run_cli("provision", "fleet.csv", "--export", sensor.id.hex(), "--out", "new.csv")
    gateway = start("gateway")
    for own in "old.csv", "new.csv":
        run_cli("sensor", "--fleet", own, "--broker", broker.url, input=own)
    gateway.kill()

    thief = start("sensor", fleet="old.csv", stdin=subprocess.PIPE)
    feed(thief, [b"stolen"])
    gateway = start("gateway", "--metrics", f"127.0.0.1:{port}")
    for role in "gateway", "sensor":
        logged(role, f"sensor {sensor.id.hex()}: dropped a message: wrong tag")
    thief.kill()
    honest = start("sensor", fleet="new.csv", stdin=subprocess.PIPE)
    feed(honest, [b"honest"])
    eventually(lambda: len(payloads()) == 3)
    metrics = scrape(port)
    assert metrics["dropped_total", "wrong_psk"] >= 1
    for name in "connected", "sensors", "sensors_with_keys", "readings_total":
        assert metrics[name,] == 1

    Path("fleet.csv").write_text("".join(Path("fleet.csv").read_text().splitlines(True)[:2]))
    gateway.send_signal(signal.SIGHUP)
    logged("gateway", "serving 0 sensors")
    feed(honest, [b"revoked"])
    logged("gateway", f"sensor {sensor.id.hex()}: dropped a message: the sensor is not in")
    assert payloads() == [b"old.csv", b"new.csv", b"honest"]
    assert scrape(port)["sensors_with_keys",] == 0
    assert sensor.psk.hex() not in Path("fleet.csv.retired").read_text()


def test_a_sighup_while_the_fleet_is_loaded_is_applied_afterwards(broker):
    fleet = Fleet.new(3)
    fleet.save(Path("before.csv"))
    replace(fleet, sensors=fleet.sensors[:2]).save(Path("after.csv"))
    os.mkfifo("fleet.csv")
    command = [sys.executable, "-m", "tensorkem", "gateway", "--fleet", "fleet.csv"]
    with (
        Path("gateway.log").open("w") as log,
        subprocess.Popen([*command, "--broker", broker.url], stderr=log) as gateway,
    ):
        try:
            with Path("fleet.csv").open("w") as loading:
                Path("after.csv").replace("fleet.csv")
                gateway.send_signal(signal.SIGHUP)
                loading.write(Path("before.csv").read_text())
            logged("gateway", "serving 2 sensors")
        finally:
            gateway.kill()


@pytest.mark.parametrize(
    ("user", "options", "status", "cause"),
    [
        ("", ["--broker-ca", "absent.pem"], 1, "--broker-ca absent.pem: No such file"),
        ("", ["--broker-ca", "fleet.csv"], 1, "--broker-ca fleet.csv: expected certificates"),
        ("me:hunter2@", [], 2, "the password goes in TENSORKEM_MQTT_PASSWORD"),
        ("", ["--readings", 1], 2, "needs --count"),
        ("", ["--every", 1], 2, "--every is for a simulated fleet"),
    ],
)
def test_an_option_that_cannot_work_is_named(broker, user, options, status, cause):
    Fleet.new(1).save(Path("fleet.csv"))
    url = f"mqtts://{user}127.0.0.1:{broker.port}"
    done = run_cli(
        "sensor", "--fleet", "fleet.csv", "--broker", url, *options, status=status, input=""
    )
    assert cause in done.stderr
    assert "hunter2" not in done.stderr


def test_the_services_options_are_refused_without_it():
    done = run_cli("gateway", "--fleet", "fleet.csv", "--service-ca", "ca.pem", status=2)
    assert "need --service" in done.stderr
