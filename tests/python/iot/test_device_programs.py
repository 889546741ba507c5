"""The kit's Linux examples against the real gateway and service, and its Cortex-M4 objects."""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kit import built
from programs import eventually
from support import ROOT, run_cli
from tensorkem import puf
from tensorkem.iot import Fleet
from tensorkem.puf.simulation import synthetic_reads
from tensorkem.service.client import Client, ServiceError
from tensorkem.service.local import LocalServer

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with LocalServer(tmp_path_factory.mktemp("service"), device="cpu") as running:
        yield running


def written():
    """Without repeats, and without a line that a crash tore."""
    rows = map(
        json.loads, dict.fromkeys(re.findall(r"(?m)^{.*}\n", Path("gateway.out").read_text()))
    )
    return [base64.b64decode(row["payload"]).decode() for row in rows]


def test_the_sensor_outlasts_the_gateway_and_the_broker(start, broker, server, mode):
    (fleet := Fleet.new(3, mode)).save(Path("fleet.csv"))
    run_cli("provision", "fleet.csv", "--export", fleet.sensors[1].id.hex(), "--out", "own.csv")
    options = {"variables": {"TENSORKEM_TOKEN": server.token}}
    gateway = start("gateway", "--service", server.grpc, "--refresh", 1, **options)
    lines = [f"{number} C" for number in range(600)]
    command = [built("sensor"), "own.csv", "127.0.0.1", str(broker.port)]
    with subprocess.Popen(command, **PIPES) as sensor:
        try:
            print(*lines[:300], sep="\r\n", file=sensor.stdin, flush=True)
            eventually(written)
            gateway.kill()
            broker.crash()
            broker.start()
            start("gateway", "--service", server.grpc, **options)
            sensor.communicate("\n".join(lines[300:]), timeout=60)
        finally:
            sensor.kill()
    assert (sensor.returncode, written()) == (0, lines)


def test_the_sensor_names_a_line_that_is_too_long(start, broker):
    Fleet.new(1).save(Path("fleet.csv"))
    start("gateway")
    command = [built("sensor"), "fleet.csv", "127.0.0.1", str(broker.port)]
    text = f"{'a' * 256}\r\n{'b' * 257}\n{'c' * 9999}\nlast\n"
    done = subprocess.run(command, input=text, text=True, capture_output=True, timeout=60)
    assert (done.returncode, written()) == (1, ["a" * 256, "last"])
    assert re.findall(r"(\d+) bytes is not sent", done.stderr) == ["257", "9999"]


def test_the_sensor_says_what_it_waits_for(broker):
    Fleet.new(1).save(Path("fleet.csv"))
    command, log = [built("sensor"), "fleet.csv", "127.0.0.1", str(broker.port)], Path("sensor.log")
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **PIPES) as sensor:
        try:
            print("21.5", file=sensor.stdin, flush=True)
            eventually(lambda: "no answer from the gateway" in log.read_text())
            broker.crash()
            eventually(lambda: "lost the broker" in log.read_text())
        finally:
            sensor.kill()


def authenticate(client, key, id, readout):
    """Relays the example's messages. Gives the service's session key and the example's."""
    Path("server-key").write_bytes(key.public_key)
    Path("readout").write_bytes(readout)
    command = [built("puf"), key.scheme, id.hex(), bytes(16).hex(), "server-key", "readout"]
    with subprocess.Popen(command, **PIPES) as device:
        attempt = ""
        for _ in range(3):
            reply = client.authenticate(key.name, bytes.fromhex(device.stdout.readline()), attempt)
            attempt = reply.attempt
            if reply.message:
                print(reply.message.hex(), file=device.stdin, flush=True)
        return reply.session_key, bytes.fromhex(device.stdout.readline())


@pytest.mark.parametrize("suite", ["LightSaber", "ML-KEM-1024"])
def test_the_responder_is_authenticated_and_another_chip_is_not(server, scratch, suite):
    reads, id = synthetic_reads(16, seed=1), suite.encode().ljust(16)
    with Client(server.grpc, server.token) as client:
        key = client.create_key(suite.lower(), suite)
        client.enroll_device(id, puf.enroll(reads).to_bytes())
        theirs, ours = authenticate(client, key, id, reads.read(0))
        assert (theirs, len(ours)) == (ours, 32)
        with pytest.raises(ServiceError, match="refused"):
            authenticate(client, key, id, synthetic_reads(1, seed=2).read(0))


def test_the_kit_has_no_global_state_and_needs_only_string_functions():
    objects = [built(f"m4/{source.stem}.o") for source in (ROOT / "device/src").glob("*.c")]
    listing = subprocess.check_output(["arm-none-eabi-nm", *objects], text=True)
    symbols = re.findall(r"(?m) (\w) (\S+)$", listing)
    assert {kind for kind, _ in symbols} <= set("TtrU")
    outside = {name for kind, name in symbols if kind == "U" and not name.startswith("tkd_")}
    assert outside == {"memcmp", "memcpy", "memmove", "memset", "strcmp", "strlen"}


def test_the_published_footprint_is_current():
    def figures(text):
        rows = re.findall(r"(?m)^\| (?:Sensor, mode \d|PUF responder) \|(.*)", text)
        return list(map(int, re.findall(r"\d+", "".join(rows).replace(",", ""))))

    command = [sys.executable, ROOT / "device/tests/footprint.py", built("m4")]
    measured = figures(subprocess.check_output(command, text=True))
    assert len(measured) == 12
    assert figures((ROOT / "device/README.md").read_text()) == pytest.approx(measured, rel=0.05)
