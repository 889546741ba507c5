import asyncio
import time
from base64 import b64decode, b64encode
from functools import partial
from types import SimpleNamespace

import pytest

from serving import enrolment_of, new_caller, outcome
from tensorkem import KEM, DeviceError, puf
from tensorkem.puf.simulation import synthetic_reads
from tensorkem.service.client import Client, Code, ServiceError
from tensorkem.service.server import management, searches
from tensorkem.service.server.core import Core
from tensorkem.service.server.engine import Engine
from tensorkem.service.server.puf import Authenticator
from tensorkem.service.settings import Settings
from tensorkem.service.store import devices
from tensorkem.service.store.backup import backup
from tensorkem.service.store.devices import count_failure

READS, STRANGER = synthetic_reads(20, seed=1), synthetic_reads(1, seed=2).read(0)
DEVICE, GATEWAY = bytes(range(16)), bytes(16)


@pytest.fixture
def new_device(client):
    key = client.create_key("puf", "LightSaber")
    client.enroll_device(DEVICE, puf.enroll(READS).to_bytes())
    return lambda gateway=GATEWAY, id=DEVICE: puf.Responder(key.scheme, id, gateway, key.public_key)


def up_to_the_answer(client, device, read):
    reply = client.authenticate("puf", device.hello())
    return device.answer(reply.message, read), reply.attempt


def passes(client, device, read):
    answer, attempt = up_to_the_answer(client, device, read)
    proof, key = device.proof(client.authenticate("puf", answer, attempt).message)
    return client.authenticate("puf", proof, attempt).session_key == key


def refused():
    return pytest.raises(ServiceError, match="the attempt is refused")


def test_a_device_is_authenticated_once(client, new_device, server):
    answer, attempt = up_to_the_answer(client, device := new_device(), READS.read(0))
    test = client.authenticate("puf", answer, attempt)
    assert (client.authenticate("puf", answer, attempt), test.session_key) == (test, b"")
    proof, key = device.proof(test.message)
    assert client.authenticate("puf", proof, attempt).session_key == key
    with refused():
        client.authenticate("puf", proof, attempt)
    with refused():
        client.authenticate("puf", answer, client.authenticate("puf", new_device().hello()).attempt)

    server.store.rotation.rotate()
    server.store.rotation.prune(server.store.rotation.plan_pruning())
    assert passes(client, new_device(), READS.read(1))
    with pytest.raises(ServiceError, match="enrolled already"):
        client.enroll_device(DEVICE, puf.enroll(READS).to_bytes())
    client.forget_device(DEVICE)
    with refused():
        passes(client, new_device(), READS.read(1))


def test_a_seed_beyond_the_first_turn_is_found(client, new_device):
    reply = client.authenticate("puf", (device := new_device()).hello())
    read = bytearray(READS.read(0))
    for i in range(3):
        cell = int.from_bytes(reply.message[32 + 4 * i :][:4])
        read[cell // 8] ^= 1 << cell % 8
    test = client.authenticate("puf", device.answer(reply.message, bytes(read)), reply.attempt)
    proof, key = device.proof(test.message)
    assert client.authenticate("puf", proof, reply.attempt).session_key == key


def test_impostors_neither_pass_nor_block_others_and_must_back_off(
    new_device, server, tenant, monkeypatch
):
    async def authenticates(device, read):
        begun = await step(device.hello())
        test = await step(device.answer(begun.message, read), begun.attempt)
        proof, key = device.proof(test.message)
        return (await step(proof, begun.attempt)).session_key == key

    async def scenario():
        guesses = [asyncio.create_task(authenticates(new_device(), STRANGER)) for _ in range(3)]
        for _ in guesses:
            await searching.acquire()
        assert await authenticates(new_device(gateway=bytes([1] * 16)), READS.read(2))
        assert not any(each.done() for each in guesses)
        search_clock.now += core.settings.puf_seconds
        for each in guesses:
            with refused():
                await each
        with refused():
            await step(new_device().hello())
        wall_clock.now += puf.back_off_seconds(len(guesses))
        assert await authenticates(new_device(), READS.read(2))

    def submit_and_tell(*arguments):
        searching.release()
        return submit(*arguments)

    # While these stand still, no search runs out of time and no back-off ends.
    search_clock = SimpleNamespace(now=0, monotonic=lambda: search_clock.now)
    wall_clock = SimpleNamespace(now=time.time(), time=lambda: wall_clock.now)
    monkeypatch.setattr(searches, "time", search_clock)
    monkeypatch.setattr(devices, "time", wall_clock)
    searching, submit = asyncio.Semaphore(0), searches.Searches.submit
    monkeypatch.setattr(searches.Searches, "submit", submit_and_tell)
    core = Core(Settings(device="cpu", data=server.log.with_name("data")))
    step = partial(Authenticator(core).step, new_caller(core.store, tenant), "puf")
    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_other_gateways_failures_do_not_lock_a_device_out(
    client, new_device, server, tenant, monkeypatch
):
    def fail_at_64_gateways(seconds_ago):
        moment = time.time() - seconds_ago
        row, _ = server.store.devices.find(tenant, DEVICE, GATEWAY)
        with monkeypatch.context() as patch, server.store.database.writing() as connection:
            patch.setattr(time, "time", lambda: moment)
            for number in range(1, 65):
                count_failure(connection, row, number.to_bytes(16))

    fail_at_64_gateways(seconds_ago=901)
    assert passes(client, new_device(), READS.read(0))
    fail_at_64_gateways(seconds_ago=0)
    with refused():
        passes(client, new_device(), READS.read(0))


def test_the_largest_enrolment(client):
    with pytest.raises(ServiceError, match="1,048,577 cells pass the limit"):
        client.enroll_device(DEVICE, enrolment_of(range(2**20 + 1)).to_bytes())
    client.enroll_device(DEVICE, enrolment_of(range(2**20)).to_bytes())


def test_a_search_goes_on_after_a_device_fault(monkeypatch):
    def faulty(*arguments, device, **options):
        if device != "cpu":
            raise DeviceError("the GPU fell off the bus")
        return puf.search_many(*arguments, device=device, **options)

    async def search():
        key = KEM("ML-KEM-512", "cpu").keygen(coins=bytes(64)).public_key
        query = puf.Query("ML-KEM-512", bytes(32), key, None)
        return await searches.Searches(settings, engine).submit("token", query)

    monkeypatch.setattr(searches, "search_many", faulty)
    engine = Engine(settings := Settings(puf_seconds=20), unseal=None)
    assert (asyncio.run(search()).seed, engine.fault) == (bytes(32), "the GPU fell off the bus")


def test_an_attempt_belongs_to_its_gateway_s_token(client, new_device, server, tenant):
    patterns = ["puf", f"gateway-{bytes([1] * 16).hex()}"]
    token = server.store.accounts.create_token(tenant, 60, ["authenticate"], patterns)[1]
    with Client(server.grpc, token) as other:
        with pytest.raises(ServiceError, match="does not cover"):
            other.authenticate("puf", new_device().hello())
        with refused():
            other.authenticate("puf", *up_to_the_answer(client, new_device(), READS.read(0)))
        assert passes(other, new_device(gateway=bytes([1] * 16)), READS.read(0))


def test_over_http(web, new_device):
    def relay(message, attempt=""):
        body = {"message": b64encode(message).decode(), "attempt": attempt}
        return web.post("/v1/keys/puf/authenticate", json=body).json()

    first = relay((device := new_device()).hello())
    test = relay(device.answer(b64decode(first["message"]), READS.read(0)), first["attempt"])
    proof, key = device.proof(b64decode(test["message"]))
    assert b64decode(relay(proof, first["attempt"])["session_key"]) == key
    assert relay(new_device(id=bytes(16)).hello())["error"] == "the attempt is refused"


def test_each_step_goes_to_another_replica_and_is_taken_once(place, tmp_path):
    async def scenario():
        key = await management.create_key(cores[0], caller, "puf", "LightSaber")
        await first.enroll(caller, DEVICE, puf.enroll(READS).to_bytes())
        device = puf.Responder(key.scheme, DEVICE, GATEWAY, key.public_key)
        begun = await first.step(caller, "puf", device.hello())
        cores[0].store.rotation.rotate()
        cores[0].store.rotation.prune(cores[0].store.rotation.plan_pruning())
        backup(cores[0].store.database, tmp_path / "backup", force=False)

        def on_both(message):
            steps = (each.step(caller, "puf", message, begun.attempt) for each in (second, first))
            return asyncio.gather(*steps, return_exceptions=True)

        test, same = await on_both(device.answer(begun.message, READS.read(0)))
        assert test == same
        proof, session_key = device.proof(test.message)
        outcomes = {
            getattr(each, "session_key", None) or each.code for each in await on_both(proof)
        }
        assert outcomes == {session_key, Code.PERMISSION_DENIED}

    cores = [Core(Settings(device="cpu", **place)) for _ in range(2)]
    (first, second), caller = map(Authenticator, cores), new_caller(cores[0].store)
    asyncio.run(scenario())
    assert '["attempts"' not in (tmp_path / "backup").read_text()


def test_an_attempt_lapses(client, new_device, server, monkeypatch):
    answer = up_to_the_answer(client, new_device(), READS.read(0))
    later = time.time() + 31
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        server.store.attempts.drop_lapsed()
    with refused():
        client.authenticate("puf", *answer)


def test_cells_are_never_enrolled_twice(client):
    def enrol(cells, **options):
        return outcome(client.enroll_device, DEVICE, enrolment_of(cells).to_bytes(), **options)

    assert enrol(range(0, 8192, 2)) is None
    assert enrol(range(1, 8192, 2), replace=True) is Code.FAILED_PRECONDITION
    assert enrol(range(8192, 12_000)) is Code.ALREADY_EXISTS
    assert enrol(range(8192, 12_000), replace=True) is None
    client.forget_device(DEVICE)
    assert enrol(range(3000)) is enrol(range(11_999, 15_000)) is Code.FAILED_PRECONDITION
    assert enrol(range(12_000, 15_000)) is None


def test_a_replaced_chip_cannot_finish_its_attempt(client, new_device, server, tenant):
    answer, attempt = up_to_the_answer(client, device := new_device(), READS.read(0))
    proof, _ = device.proof(client.authenticate("puf", answer, attempt).message)
    client.enroll_device(DEVICE, enrolment_of(range(2**30, 2**30 + 4096)).to_bytes(), replace=True)
    with refused():
        client.authenticate("puf", proof, attempt)
    last = server.store.accounts.listing("audit", tenant)[-1]
    assert (last["action"], last["subject"]) == ("replaced", f"puf/{DEVICE.hex()}")


def test_patterns_cover_devices(client, server, tenant):
    image, ids = enrolment_of(range(4096)).to_bytes(), [bytes([n] * 16) for n in (0xAA, 0xAB, 0xBA)]
    client.enroll_device(ids[2], image)
    token = server.store.accounts.create_token(tenant, 60, keys=["mine-*", "device-a*"])[1]
    with Client(server.grpc, token) as narrow:
        for own in ids[:2]:
            narrow.enroll_device(own, image)
        assert outcome(narrow.forget_device, ids[2]) is Code.PERMISSION_DENIED
        assert outcome(narrow.enroll_device, ids[2], image, replace=True) is Code.PERMISSION_DENIED
        assert [each.id for each in narrow.list_devices(page_size=1)] == ids[:2]
    assert [each.id for each in client.list_devices(page_size=2)] == ids
