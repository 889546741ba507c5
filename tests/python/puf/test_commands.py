import json

import numpy as np
import pytest

from support import run_cli
from tensorkem import keys
from tensorkem.puf import Responder, simulation
from tensorkem.puf.records import opened_record

SERVER = ["--record", "device.puf"]
DEVICE = ["respond", "--state", "device.state"]


def puf(*arguments, status=0):
    return run_cli("puf", *arguments, status=status)


@pytest.fixture
def enrolled(scratch, monkeypatch):
    monkeypatch.setenv("TENSORKEM_PASSWORD", "a password")
    reads = simulation.synthetic_reads(16, 0)
    np.save("reads.npy", reads.bits)
    public, secret = keys.generate("LightSaber")
    (scratch / "server.pk").write_bytes(public)
    (scratch / "server.sk").write_bytes(secret)
    facts = json.loads(puf("enroll", "reads.npy", "--id", "sensor-1", *SERVER, "--json").stdout)
    assert 0 < facts["error_rate"] < 0.01
    return bytes(public)


def challenge(status=0):
    files = ["--server-key", "server.sk", "--in", "hello", "--out", "challenge", "--force"]
    return puf("challenge", *SERVER, *files, "--lifetime", 600, status=status)


def test_an_attempt_through_files(enrolled, scratch, monkeypatch):
    puf(*DEVICE, "--id", "sensor-1", "--server-key", "server.pk", "--out", "hello")
    challenge()
    puf(*DEVICE, "--in", "challenge", "--readout", "reads.npy", "--out", "answer")
    puf("verify", *SERVER, "--in", "answer", "--out", "test", "--device", "tpu", status=2)
    assert "distance: 0" in puf("verify", *SERVER, "--in", "answer", "--out", "test").stdout
    puf("verify", *SERVER, "--in", "answer", "--out", "again")
    assert (scratch / "again").read_bytes() == (scratch / "test").read_bytes()
    sent = json.loads(puf(*DEVICE, "--in", "test", "--out", "proof", "--json").stdout)
    granted = json.loads(puf("verify", *SERVER, "--in", "proof", "--json").stdout)
    assert granted == {"outcome": "authenticated", "session_key": sent["session_key"]}
    assert not (scratch / "device.state").exists()
    assert "no open attempt" in puf("verify", *SERVER, "--in", "proof", status=1).stderr
    monkeypatch.setenv("TENSORKEM_PASSWORD", "another")
    assert "device.puf: wrong password" in challenge(status=1).stderr


def test_failures_are_kept_and_slow_the_next_attempt(enrolled, scratch):
    hello = Responder("LightSaber", b"sensor-1".ljust(16, b"\0"), bytes(16), enrolled).hello()
    (scratch / "hello").write_bytes(hello)
    challenge()
    for cause in "the answer has", "not waiting":
        assert cause in puf("verify", *SERVER, "--in", "hello", "--out", "test", status=1).stderr
    with opened_record(scratch / "device.puf", "a password") as (record, _):
        assert record.failures == 1
        record.failures = 20
    assert "20 attempts have failed: wait" in challenge(status=1).stderr


def test_analyze_and_simulate(scratch):
    np.save("reads.npy", simulation.synthetic_reads(18, 0).bits)
    done = puf("analyze", "reads.npy", "--enroll-from", 15, "--plot", "puf.svg", "--json")
    found = json.loads(done.stdout)
    assert found["masked"]["success"] > 0.5 > found["unmasked"]["success"]
    assert "Stable cells" in (scratch / "puf.svg").read_text()
    options = ["--scheme", "ML-KEM-512", "--radius", 2, "--attempts", 20, "--json"]
    tally = json.loads(puf("simulate", *options).stdout)
    assert (tally["accepted"] > 10, tally["false_accepts"]) == (True, 0)
