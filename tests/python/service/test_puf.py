import asyncio
import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorkem import KEM, DeviceError, puf
from tensorkem.puf.simulation import synthetic_reads
from tensorkem.service.client import Client, ServiceError
from tensorkem.service.server import searches
from tensorkem.service.server.engine import Engine
from tensorkem.service.settings import Settings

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

    server.store.vault.rotate()
    server.store.vault.prune()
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


def test_impostors_neither_pass_nor_block_others_and_must_back_off(client, new_device):
    def guess(answer):
        with refused():
            client.authenticate("puf", *answer)

    answers = [up_to_the_answer(client, new_device(), STRANGER) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        guesses = [pool.submit(guess, answer) for answer in answers]
        time.sleep(0.4)
        with refused():
            client.authenticate("puf", new_device().hello())
        assert passes(client, new_device(gateway=bytes([1] * 16)), READS.read(2))
        assert not all(each.done() for each in guesses)
    for each in guesses:
        each.result()
    time.sleep(puf.back_off_seconds(len(guesses)))
    assert passes(client, new_device(), READS.read(2))


def test_other_gateways_failures_do_not_lock_a_device_out(
    client, new_device, server, tenant, monkeypatch
):
    def fail_at_64_gateways(seconds_ago):
        moment = time.time() - seconds_ago
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: moment)
            for number in range(1, 65):
                server.store.devices.count_failure(tenant, DEVICE, number.to_bytes(16))

    fail_at_64_gateways(seconds_ago=901)
    assert passes(client, new_device(), READS.read(0))
    fail_at_64_gateways(seconds_ago=0)
    with refused():
        passes(client, new_device(), READS.read(0))


def test_the_largest_enrolment(client):
    def enrolment(size):
        zeros = np.zeros(size, np.uint32)
        return puf.Enrolment(True, np.arange(size), zeros, zeros, zeros).to_bytes()

    with pytest.raises(ServiceError, match="1,048,577 cells pass the limit"):
        client.enroll_device(DEVICE, enrolment(2**20 + 1))
    client.enroll_device(DEVICE, enrolment(2**20))


def test_a_search_goes_on_after_a_device_fault(monkeypatch):
    def faulty(*arguments, device, **options):
        if device != "cpu":
            raise DeviceError("the card fell off the bus")
        return puf.search_many(*arguments, device=device, **options)

    async def search():
        key = KEM("ML-KEM-512", "cpu").keygen(coins=bytes(64)).public_key
        query = puf.Query("ML-KEM-512", bytes(32), key, None)
        return await searches.Searches(settings, engine).submit("token", query)

    monkeypatch.setattr(searches, "search_many", faulty)
    engine = Engine(settings := Settings(puf_seconds=20), unseal=None)
    assert (asyncio.run(search()).seed, engine.fault) == (bytes(32), "the card fell off the bus")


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
