"""Times `tensorkem gateway` and a simulated fleet from a cold start to a reading from each sensor.

Both are the real programs, with a Mosquitto of their own. With --against, the `iot` package and
commands of that commit run too, in turn with today's and on the same KEM. Their broker gets the
long queue that the first release needs; today's has the defaults.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

import tensorkem
from tensorkem.iot import Fleet

ROOT = Path(__file__).parents[1]
RAISED = "max_queued_messages 100000", "set_tcp_nodelay true"


def package_of(commit: str, folder: Path) -> Path:
    """Today's package, with that commit's key refresh."""
    package = folder / "python/tensorkem"
    for part in tensorkem.__path__:
        shutil.copytree(part, package, dirs_exist_ok=True)
    shutil.rmtree(package / "iot")
    parts = "python/tensorkem/iot", "python/tensorkem/cli/iot.py"
    archive = subprocess.check_output(["git", "archive", commit, *parts], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return package.parent


@contextmanager
def running(*command: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def measure(fleet: Fleet, folder: Path, package: Path | None) -> tuple[float, float]:
    """The seconds from the programs' start, and the gateway's processor time once connected."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = f"listener {port} 127.0.0.1", "allow_anonymous true", "log_dest none"
    (folder / "broker").write_text("\n".join([*settings, *(RAISED if package else ()), ""]))
    fleet.save(folder / "fleet.csv", force=True)
    variables = {"PYTHONPATH": str(package), "LD_LIBRARY_PATH": f"{tensorkem.__path__[0]}/../.."}
    environment = os.environ | (variables if package else {})
    log, count = folder / "log", len(fleet.sensors)

    def program(role: str, *options: object, **streams: Any) -> Any:
        place = "--fleet", folder / "fleet.csv", "--broker", f"mqtt://127.0.0.1:{port}"
        command = sys.executable, "-m", "tensorkem", role, *place, *options
        return stack.enter_context(running(*command, env=environment, **streams))

    with ExitStack() as stack:
        mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        stack.enter_context(running(mosquitto or "mosquitto", "-c", folder / "broker"))
        start, errors = time.perf_counter(), stack.enter_context(log.open("w"))
        gateway = program("gateway", "--device", "cpu", stdout=subprocess.PIPE, stderr=errors)
        program("sensor", "--count", count, "--every", 3600, stderr=subprocess.DEVNULL)
        while "connected to" not in log.read_text():
            if gateway.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.01)
        spent = -sum(psutil.Process(gateway.pid).cpu_times()[:2])
        lines = [gateway.stdout.readline() for _ in range(count)]
        spent += sum(psutil.Process(gateway.pid).cpu_times()[:2])
        seconds = time.perf_counter() - start
    if {json.loads(line)["sensor"] for line in lines} != {each.id.hex() for each in fleet.sensors}:
        sys.exit("some sensors were not heard")
    return seconds, spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sensors", type=int)
    parser.add_argument("--against", metavar="COMMIT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        earlier = options.against and package_of(options.against, folder)
        for mode in 1, 2:
            fleet = Fleet.new(options.sensors, mode)
            seconds, spent = measure(fleet, folder, None)
            line = f"mode {mode}: {seconds:.1f} s, {1e3 * spent / options.sensors:.3f} ms a sensor"
            if earlier:
                seconds, theirs = measure(fleet, folder, earlier)
                line += f"; {options.against}: {seconds:.1f} s"
                line += f", {1e3 * theirs / options.sensors:.3f} ms; ratio {spent / theirs:.2f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
