"""Public names stay, and stored data opens. formats/ holds made-up secrets, and is never remade."""

import hashlib
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tensorkem import keys, puf
from tensorkem.iot import Fleet
from tensorkem.service.settings import Settings
from tensorkem.service.store import Store
from tensorkem.service.store.backup import restore
from tensorkem.service.store.tables import devices

HERE = Path(__file__).parent
INTERFACES = runpy.run_path(HERE / "interfaces.py")["INTERFACES"]
SECRET_KEY = keys.load(bytes(range(64)), scheme="ML-KEM-512")


@pytest.mark.parametrize("name", INTERFACES)
def test_nothing_public_has_gone(name):
    promised = set((HERE / f"{name}.txt").read_text().splitlines())
    assert promised
    assert promised - set(INTERFACES[name]()) == set()


def assert_holds_the_fixture(store):
    assert store.vault.unseal(store.keys.find("acme", "k", 1)) == SECRET_KEY
    assert store.accounts.listing("audit")[1]["subject"] == "k/1"
    with store.database.reading() as connection:
        image = puf.Enrolment.from_bytes(
            store.vault.unseal(connection.execute(devices.select()).one())
        )
    digest = hashlib.sha256(image.cells.astype("<u4").tobytes() + image.values.tobytes())
    assert digest.hexdigest()[:16] == "06b9c6079eb66e8d"


def test_a_database_opens(tmp_path):
    shutil.copy(HERE / "formats/master-1.key", tmp_path / "master.key")
    with closing(sqlite3.connect(tmp_path / "service.db")) as database:
        database.executescript((HERE / "formats/database-2.sql").read_text())
    assert_holds_the_fixture(Store(Settings(data=tmp_path)))


def test_a_backup_opens(tmp_path):
    shutil.copy(HERE / "formats/master-1.key", tmp_path / "master.key")
    restore(
        store := Store(Settings(data=tmp_path), restoring=True), HERE / "formats/backup-1.jsonl"
    )
    assert_holds_the_fixture(store)


def test_a_fleet_opens():
    fleet = Fleet.load(HERE / "formats/fleet-1.csv")
    assert (fleet.gateway, fleet.mode, fleet.scheme.name) == (bytes(16), 2, "X-Wing")
    assert [(s.id, s.psk, s.previous_psk) for s in fleet.sensors] == [
        (b"\1" * 16, b"\2" * 32, b"\3" * 32)
    ]
