"""Compares `tensorkem seal`, CSV to CSV, with bare loops over the HPKE of `cryptography`.

Each is a process of its own, and is charged all its processor time, user and system, from start to
exit. All run on one processor, as the loops must: two threads of one core would each be charged in
full for half of it. One loop reads raw keys and writes nothing; another goes from CSV to CSV, and
checks no row. `cryptography` then opens a sample of each output's rows, and `tensorkem open` all of
them.
"""

import argparse
import base64
import csv
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import mlkem

SUITE = hpke.Suite(hpke.KEM.MLKEM768, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
MESSAGE = bytes(range(32))
SAMPLE = 1000
SETUP = """
import base64, csv
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PublicKey

suite = hpke.Suite(hpke.KEM.MLKEM768, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
message = open("message.bin", "rb").read()
"""
RAW_LOOP = """
with open("keys.bin", "rb") as keys:
    while key := keys.read(1184):
        assert len(suite.encrypt(message, MLKEM768PublicKey.from_public_bytes(key))) == 1136
"""
CSV_LOOP = """
with open("fleet.csv", newline="") as fleet, open("theirs.csv", "w", newline="") as out:
    writer = csv.writer(out)
    writer.writerow(["id", "sealed"])
    for row in csv.DictReader(fleet):
        key = MLKEM768PublicKey.from_public_bytes(base64.b64decode(row["public_key"]))
        writer.writerow([row["id"], base64.b64encode(suite.encrypt(message, key)).decode()])
"""


def processor_time(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def tensorkem(command: str) -> float:
    return processor_time("-m", "tensorkem", *command.split(), "--device", "cpu", "--force")


def rows(name: str, column: str) -> Iterator[tuple[str, bytes]]:
    with Path(name).open(newline="") as file:
        for row in csv.DictReader(file):
            yield row["id"], base64.b64decode(row[column], validate=True)


def check(ids: list[str], name: str) -> None:
    pairs = zip(rows("secrets.csv", "secret_key"), rows(name, "sealed"), strict=True)
    for number, ((_, seed), (id, sealed)) in enumerate(pairs):
        assert id == ids[number]
        if number % max(len(ids) // SAMPLE, 1) == 0:
            assert SUITE.decrypt(sealed, mlkem.MLKEM768PrivateKey.from_seed_bytes(seed)) == MESSAGE
    tensorkem(f"open --secret secrets.csv --in {name} --out opened.csv")
    assert list(rows("opened.csv", "message_base64")) == [(id, MESSAGE) for id in ids]


def measure(devices: int) -> tuple[float, dict[str, float]]:
    ids = [f"device-{number:07}" for number in range(devices)]
    Path("ids.csv").write_text("\n".join(["id", *ids]))
    Path("message.bin").write_bytes(MESSAGE)
    tensorkem("keygen --ids ids.csv --public fleet.csv --secret secrets.csv")
    with Path("keys.bin").open("wb") as keys:
        keys.writelines(key for _, key in rows("fleet.csv", "public_key"))
    ours = tensorkem("seal --to fleet.csv --in message.bin --out sealed.csv")
    loops = {"loop, raw keys": RAW_LOOP, "loop, CSV to CSV": CSV_LOOP}
    theirs = {name: processor_time("-c", SETUP + loop) for name, loop in loops.items()}
    for name in "sealed.csv", "theirs.csv":
        check(ids, name)
    return ours, theirs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=200_000)
    devices = parser.parse_args().devices
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        measure(2)  # Compiles the Python of each, as installing does.
        ours, theirs = measure(devices)
    print(f"{devices:,} devices")
    for name, seconds in ({"tensorkem seal": ours} | theirs).items():
        each = seconds / devices * 1e6
        print(f"{name:17}{seconds:7.2f} s{each:7.1f} us a device{seconds / ours:5.1f}x")
