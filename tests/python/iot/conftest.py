import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from kit import Kit
from network import Network
from programs import Mosquitto, eventually
from tensorkem.iot import symmetric, wire


@pytest.fixture(params=[1, 2], ids=["gateway makes", "sensor makes"])
def mode(request):
    return request.param


@pytest.fixture
def keyed(mode):
    network = Network(mode)
    network.run(5)
    assert network.talks()
    network.run(0.5)  # For the receipt.
    return network


@pytest.fixture
def no_nonce_is_used_twice(monkeypatch):
    used = set()
    protect = symmetric.protect

    def watched(keys, messages, up):
        for key, message in zip(keys, messages, strict=True):
            if message[1] in wire.RECORD_SIZES:
                assert (key, up, message[6:10]) not in used
                used.add((key, up, message[6:10]))
        return protect(keys, messages, up)

    monkeypatch.setattr(symmetric, "protect", watched)


@pytest.fixture(params=["host", "cortex-m4"])
def kit(request):
    with closing(Kit(request.param)) as running:
        yield running


@pytest.fixture
def broker(scratch):
    running = Mosquitto(scratch)
    yield running
    running.crash()


@pytest.fixture
def start(broker):
    """Starts `gateway` or `sensor`, which adds to ROLE.out and replaces ROLE.log."""
    processes = []

    def start(role, *options, fleet="fleet.csv", url=broker.url, variables=(), **streams):
        command = [sys.executable, "-m", "tensorkem", role, "--fleet", fleet, "--broker", url]
        with Path(f"{role}.out").open("a") as out, Path(f"{role}.log").open("w") as log:
            streams = {"stdout": out, "stderr": log, "env": os.environ | dict(variables)} | streams
            processes.append(subprocess.Popen([*command, *map(str, options)], **streams))
        eventually(lambda: "connected" in Path(f"{role}.log").read_text())
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
