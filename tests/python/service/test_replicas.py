"""Two replicas on PostgreSQL, through the crash of one and a crash of the database."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx

import tensorkem
from programs import Postgres, eventually
from support import assert_same
from tensorkem.service.client import Client, ServiceError
from tensorkem.service.local import LocalServer
from tensorkem.service.settings import Settings
from tensorkem.service.store import Store
from tensorkem.service.store.backup import backup, restore


def refused(call, *arguments):
    try:
        call(*arguments)
    except ServiceError:
        return True
    return False


def test_no_acknowledged_key_is_lost(tmp_path):
    acknowledged, names, stop = [], itertools.count(), threading.Event()

    def keep_making_keys(client):
        while not stop.wait(0.01):
            with suppress(ServiceError):
                acknowledged.append(client.create_key(f"k{next(names)}"))
                acknowledged.append(client.rotate_key("shared"))

    def make_progress():
        goal = len(acknowledged) + 20
        eventually(lambda: len(acknowledged) >= goal)

    with ExitStack() as stack:
        database = Postgres()
        stack.callback(database.remove)

        def replica():
            server = stack.enter_context(LocalServer(tmp_path, database=database.url, device="cpu"))
            return server, stack.enter_context(Client(server.grpc, server.token, attempts=1))

        (doomed, first), (survivor, second) = replica(), replica()
        first.create_key("shared")
        with ThreadPoolExecutor() as pool:
            loads = [pool.submit(keep_making_keys, client) for client in (first, second) * 2]
            try:
                make_progress()
                survivor.store.vault.rotate()
                doomed.process.kill()
                make_progress()
                database.crash()
                ready = f"{survivor.http}/readyz"
                eventually(lambda: httpx.get(ready, trust_env=False).status_code == 503)
                database.start()
                make_progress()
            finally:
                stop.set()
        for load in loads:
            load.result()

        _, third = replica()
        assert survivor.store.vault.prune() == 1
        assert len({(key.name, key.version) for key in acknowledged}) == len(acknowledged)
        for key in acknowledged:
            ct, ss = tensorkem.KEM().encaps(key.public_key, 1)
            assert_same(third.decapsulate(key.name, ct, version=key.version).shared_secrets, ss)

        second.register(["id"], key.public_key)
        assert third.encapsulate_to_ids(["id"]).statuses.tolist() == [0]
        assert len(third.list_keys(page_size=7)) > 20
        third.encapsulate("shared")
        second.destroy_key("shared")
        eventually(lambda: refused(third.encapsulate, "shared"), seconds=10)

        backup(survivor.store, tmp_path / "backup", force=False)
        restore(on_sqlite := Store(Settings(data=tmp_path / "data")), tmp_path / "backup")
        assert on_sqlite.keys.find("local", key.name, key.version).public_key == key.public_key
