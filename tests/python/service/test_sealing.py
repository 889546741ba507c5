"""HPKE through the service, with the library as the other side."""

import asyncio
import base64
import time

import numpy as np
import pytest

from serving import browser, metric, outcome
from support import random_rows, with_coefficient_q
from tensorkem import hpke, scheme
from tensorkem.selftest import SelfTestError
from tensorkem.service import wire
from tensorkem.service.client import AsyncClient, Client, Code, ServiceError
from tensorkem.service.local import LocalServer
from tensorkem.service.server.directory import Directory
from tensorkem.service.server.engine import Engine
from tensorkem.service.settings import Settings

SUITE = hpke.Suite(device="cpu")
PK, SK = SUITE.keygen(3)
IDS = ["a", "b", "Zürich"]
PACKED = {"Content-Type": "application/octet-stream"}
TEXTS = [b"", b"north", bytes(range(256)) * 9]


def b64(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize("kem", hpke.KEMS)
@pytest.mark.parametrize("texts", [TEXTS, [b"one", b"two", b"six"], [b""] * 3], ids=range(3))
def test_both_ways_with_the_library(client, kem, texts):
    names = {"kdf": "shake256", "aead": "ChaCha20-Poly1305"}
    agreed = {"info": b"i", "aad": b"a", "psk": b"p" * 32, "psk_id": b"n"}
    suite = hpke.Suite(kem, device="cpu", **names)
    pk, sk = suite.keygen(3)
    client.register(IDS, pk, kem)
    for seal, to in (client.seal_to, pk), (client.seal_to_ids, IDS):
        assert suite.open(sk, list(seal(to, texts, kem, **names, **agreed)), **agreed) == texts
    sealed = suite.seal(client.create_key("k", kem).public_key, texts, **agreed)
    assert list(client.open_sealed("k", sealed, **names, **agreed)) == texts
    assert list(client.open_sealed("k", sealed, **names, **agreed | {"aad": b""})) == [None] * 3


@pytest.mark.parametrize(
    ("method", "spoil", "cause"),
    [
        ("seal", lambda made, given, _: np.copyto(made[:, : given.shape[1]], given), "digest"),
        ("seal", lambda made, *_: made[2].fill(0), "digest"),
        ("open", lambda made, *_: made[0].fill(0), "did not open"),
        ("open", lambda made, *_: made[1].fill(1), "did not open"),
        ("open", lambda _, __, status: status.fill(0), "did not open"),
    ],
    ids=["plain", "lost", "wrong", "released", "unnoticed"],
)
def test_a_device_with_faulty_hpke_does_not_start(method, spoil, cause, monkeypatch):
    def faulty(suite, keys, given, **options):
        spoil(made := sound(suite, keys, given, **options), given, options["status"])
        return made

    sound = getattr(hpke.Suite, method)
    monkeypatch.setattr(hpke.Suite, method, faulty)
    with pytest.raises(SelfTestError, match=cause):
        Engine(Settings(device="cpu"), unseal=None)


def test_another_suite_is_tested_once_at_its_first_use(monkeypatch):
    tested = []
    monkeypatch.setattr("tensorkem.selftest.check_hpke", lambda suite: tested.append(suite.aead))
    engine = Engine(Settings(device="cpu"), unseal=None)
    for aead in ["AES-128-GCM", "AES-256-GCM"] * 2:
        assert engine._suite(engine._device, ("ML-KEM-768", "HKDF-SHA256", aead)).aead == aead
    assert tested == ["AES-256-GCM", "AES-128-GCM"]


def test_a_lone_key_or_message_serves_all(client):
    client.register(IDS, PK)
    assert SUITE.open(SK, list(client.seal_to_ids(IDS, b"all"))) == [b"all"] * 3
    assert SUITE.open(SK[1], list(client.seal_to_ids("b", TEXTS))) == TEXTS
    assert SUITE.open(SK[0], client.seal_to(PK[0], b"one")[-1]).tobytes() == b"one"
    assert client.seal_to_ids("nobody", TEXTS).statuses.tolist() == [2] * 3
    assert len(client.seal_to_ids([], b"x")) == len(client.open_sealed("k", [])) == 0
    with pytest.raises(ValueError, match="one for each of 3, got 2"):
        client.seal_to(PK, TEXTS[:2])
    with pytest.raises(TypeError, match="expected bytes, got str"):
        client.seal_to(PK, "text")
    with pytest.raises(TypeError, match="'inf'"):
        client.seal_to(PK, b"", inf=b"")


def test_large_batches_are_split_and_sliced(client):
    key, messages = client.create_key("k").public_key, random_rows(6000, 40)
    ragged = [bytes(row[: at % 41]) for at, row in enumerate(messages)] + [bytes(5 << 20)]
    for given in messages, ragged:
        opened = client.open_sealed("k", client.seal_to(key, given))
        assert list(opened) == list(map(bytes, given))


@pytest.mark.parametrize("kem", hpke.KEMS)
def test_a_bad_recipient_fails_alone_and_gets_zeros(client, kem):
    suite = hpke.Suite(kem, device="cpu")
    pk, sk = suite.keygen(3)
    client.register(IDS, pk, kem)
    by_id = client.seal_to_ids(["a", "nobody", IDS[2]], TEXTS, kem)
    by_key = client.seal_to(with_coefficient_q(pk, [1]), b"", kem)
    for made, status in (by_id, 2), (by_key, 1):
        assert (made.statuses.tolist(), made[1]) == ([0, status, 0], None)
        assert not made.packed.part(1, 2).data.any()
        assert suite.open(bytes(sk[0]), made[0]) == b""


def test_a_bad_item_fails_alone(client):
    good = SUITE.seal(client.create_key("k").public_key, b"secret")
    flipped = [bytes([good[0] ^ 1]) + good[1:], good[:-1] + bytes([good[-1] ^ 1])]
    bad = [*flipped, good[:-1], good[:9], b"", SUITE.seal(bytes(PK[0]), b"secret")]
    opened = client.open_sealed("k", [*bad, good])
    assert (list(opened), opened.statuses.tolist()) == ([None] * 6 + [b"secret"], [3] * 6 + [0])
    assert opened.packed.data.tobytes().lstrip(b"\0") == b"secret"
    assert [list(client.open_sealed("k", [each] * 2)) for each in bad] == [[None] * 2] * 6


def test_small_requests_keep_their_own_keys_and_contexts(server, token, client):
    keys = [client.create_key(f"k{i}").public_key for i in range(3)]

    async def round_trip(sender, i):
        text, info = bytes([i]) * i, b"%d" % (i % 2)
        sealed = await sender.seal_to(keys[i % 3], text, info=info)
        assert list(await sender.open_sealed(f"k{i % 3}", sealed, info=info)) == [text]
        assert list(await sender.open_sealed(f"k{i % 3}", sealed, info=b"other")) == [None]

    async def together():
        async with AsyncClient(server.grpc, token) as service:
            await asyncio.gather(*(round_trip(service, i) for i in range(60)))
            with service.stream() as stream:
                await round_trip(stream, 7)

    asyncio.run(together())


def test_each_has_a_right_of_its_own(server, tenant, client):
    key = client.create_key("a").public_key
    client.register(IDS, PK)
    sealed = SUITE.seal(key, b"x")
    calls = {
        "seal": lambda service, name: service.seal_to_ids(name, b"x"),
        "open": lambda service, name: service.open_sealed(name, sealed),
        "encapsulate": lambda service, name: service.encapsulate_to_ids(name),
        "decapsulate": lambda service, name: service.decapsulate(name, sealed[:1088]),
    }
    for right, own in calls.items():
        _, token = server.store.accounts.create_token(tenant, 60, [right], ["a"])
        with Client(server.grpc, token) as narrow:
            allowed = [name for name, call in calls.items() if not outcome(call, narrow, "a")]
            assert allowed == [right]
            assert outcome(own, narrow, "b") is Code.PERMISSION_DENIED
    with Client(server.grpc, server.token) as other_tenant:
        assert list(other_tenant.seal_to_ids(IDS, b"x")) == [None] * 3


def test_versions_and_states_hold_as_for_decapsulation(client):
    sealed = SUITE.seal(client.create_key("k").public_key, b"old")
    client.rotate_key("k")
    assert outcome(client.open_sealed, "k", sealed) is Code.INVALID_ARGUMENT
    assert [client.open_sealed("k", sealed, version=v)[0] for v in (1, 2)] == [b"old", None]
    client.disable_key("k")
    assert outcome(client.open_sealed, "k", sealed, version=1) is Code.FAILED_PRECONDITION


def test_another_replica_s_change_of_a_registered_key_shows_at_once(tmp_path):
    with (
        LocalServer(tmp_path, device="cpu") as one,
        LocalServer(tmp_path, device="cpu") as two,
        Client(one.grpc, one.token) as sealer,
        Client(two.grpc, one.token) as registrar,
    ):
        assert sealer.seal_to_ids("a", b"x")[0] is None
        for pk, sk in zip(PK, SK, strict=True):
            registrar.register("a", pk, replace=True)
            assert SUITE.open(bytes(sk), sealer.seal_to_ids("a", b"x")[0]) == b"x"
        registrar.forget("a")
        assert sealer.seal_to_ids("a", b"x")[0] is None
        assert sealer.encapsulate_to_ids("a").statuses.tolist() == [2]


def test_a_fleet_s_table_follows_its_keys(client):
    ids, (pk, sk) = np.arange(2400).astype(str), SUITE.keygen(2400)
    client.register(ids.tolist(), pk)

    def check(order):
        for _ in range(2):  # First from the database, and then from the table.
            made = client.seal_to_ids(ids[order].tolist(), b"x")
            assert SUITE.open(sk[order], list(made)) == [b"x"] * len(order)

    check(np.arange(1200))
    check(np.arange(2400)[::-1])
    client.register("0", pk[1], replace=True)
    sk[0] = sk[1]
    check(np.arange(1200))
    client.forget("5")
    assert np.flatnonzero(client.seal_to_ids(ids.tolist(), b"x").statuses).tolist() == [5]


def test_the_directory_keeps_what_fits_and_takes_room_from_the_largest():
    loaded = []

    class Generations:
        async def get(self, *_):
            return 0

    async def load(tenant, _, ids):
        loaded.append(tenant + "".join(ids))
        return {each: each.encode() * 1184 for each in ids}

    async def ask():
        directory = Directory(4 * 1500, Generations(), load)
        for tenant, *ids in "Aabc", "Aabd", "Aae", "Aae", "Bx", "Bx", "Aa":
            rows, _ = await directory.find(tenant, scheme("ML-KEM-768"), ids)
            assert rows[:, -1].tobytes().decode() == "".join(ids)

    asyncio.run(ask())
    assert loaded == ["Aabc", "Ad", "Ae", "Ae", "Bx", "Aa"]


def test_json(web, client):
    key = client.create_key("k")
    body = {"public_keys": [key.public_key_pem], "messages": list(map(b64, TEXTS)), "info": "aQ=="}
    made = web.post("/v1/seal", json=body).json()
    assert set(made) == {"scheme", "version", "statuses", "sealed"}
    body = {"sealed": [*made["sealed"], ""], "info": "aQ=="}
    assert web.post("/v1/keys/k/open", json=body).json() == {
        "scheme": "ML-KEM-768",
        "version": 1,
        "statuses": ["ok", "ok", "ok", "invalid_ciphertext"],
        "messages": [*map(b64, TEXTS), None],
    }
    assert web.post("/v1/keys/k/open", json={"sealed": []}).json()["messages"] == []
    assert web.post("/v1/seal", json={"ids": ["x"], "messages": [""]}).json()["sealed"] == [None]


@pytest.mark.parametrize(
    ("to", "recipients"),
    [
        ("public_keys", PK.tobytes()),
        ("ids", "\n".join(IDS).encode()),
        ("ids", "\r\n".join([*IDS, "", ""]).encode("utf-8-sig")),
        ("ids", "\r\n".join(IDS).encode("utf-16")),
        ("ids", "\r".join([*IDS, " "]).encode()),
    ],
    ids=range(5),
)
def test_packed_sealing(web, client, to, recipients):
    client.register(IDS, PK)
    for count, expected in (1, [b"onetwosix"] * 3), (3, [b"one", b"two", b"six"]):
        path = f"/v1/seal?to={to}&message_count={count}&message_bytes={9 // count}&aad=++++"
        reply = web.post(path, content=b"onetwosix" + recipients, headers=PACKED)
        assert (reply.headers["Tensorkem-Count"], reply.content[:3]) == ("3", bytes(3))
        sealed = np.frombuffer(reply.content[3:], np.uint8).reshape(3, -1)
        assert list(map(bytes, SUITE.open(SK, sealed, aad=base64.b64decode("++++")))) == expected


def test_packed_opening(web, client):
    sealed = SUITE.seal(client.create_key("k").public_key, [b"one", b"two"])
    body = sealed[0] + bytes(len(sealed[0])) + sealed[1]
    reply = web.post("/v1/keys/k/open?count=3", content=body, headers=PACKED)
    assert reply.content == b"\0\3\0one\0\0\0two"
    assert web.post("/v1/keys/k/open", content=sealed[0], headers=PACKED).content == b"\0one"


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("seal", {"ids": []}, 400, "exactly one of"),
        ("seal", {"messages": []}, 400, "messages: expected one"),
        ("seal", {"ids": IDS, "messages": ["", ""]}, 400, "each of 3 keys, got 2"),
        ("seal", {"ids": ["a", "\n"]}, 400, "ids[1]"),
        ("seal", {"scheme": "FrodoKEM-640-SHAKE"}, 400, "HPKE is not defined"),
        ("seal", {"aead": "export-only"}, 400, "unknown AEAD"),
        ("seal", {"messages": ["hello world"]}, 400, "messages.0: expected base64"),
        ("seal", {"messages": ["aGk=aGk="]}, 400, "messages.0: expected base64"),
        ("seal", {"info": "config 7"}, 400, "info: expected base64"),
        ("seal", {"aad": "rate=5"}, 400, "aad: expected base64"),
        ("seal", {"psk": b64(bytes(32)), "psk_id": "fleet-1"}, 400, "psk_id: expected base64"),
        ("seal", {"kdf": "md5"}, 400, "unknown KDF"),
        ("seal", {"psk": b64(bytes(32))}, 400, "go together"),
        ("seal", {"psk": "AA==", "psk_id": "AA=="}, 400, "at least 32"),
        ("seal", {"info": b64(bytes(65_536))}, 400, "info: expected at most 65,535"),
        ("seal", {"ids": ["a"] * 100, "messages": [b64(bytes(90_000))]}, 413, "the reply"),
        ("seal", {"ids": ["a"] * 100, "aad": b64(bytes(90_000))}, 413, "info, aad and psk"),
        ("seal?to=ids", b"a", 400, "message_bytes"),
        ("seal?to=ids&message_bytes=1", b"a", 400, "1 of messages, and then ids"),
        ("seal?to=ids&message_bytes=0", b"a\n" * 5001, 413, "5000 items"),
        ("seal?to=ids&message_bytes=0", b"\xe9\xe9\xe9", 400, "ids[0]"),
        ("seal?to=ids&message_bytes=0&message_count=4000000000", b"a", 413, "5000 items"),
        ("seal?to=ids&message_bytes=0", b"a \nb", 400, "spaces around"),
        ("seal?to=ids&message_bytes=0", b"a\nb \n", 400, "spaces around"),
        ("seal?message_bytes=1", b"abc", 400, "a multiple of 1184"),
        ("keys/k/open?psk=AAAA", b"a", 400, "no place for a secret"),
        ("keys/k/open?count=2", b"abc", 400, "not 2 items"),
    ],
    ids=range(27),
)
def test_a_refusal_names_its_cause(web, path, body, status, cause):
    if isinstance(body, bytes):
        reply = web.post(f"/v1/{path}", content=body, headers=PACKED)
    else:
        reply = web.post(f"/v1/{path}", json={"ids": ["a"], "messages": [""]} | body)
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text


def test_lengths_must_add_up(client):
    fields = {"ids": ["a"], "messages": np.zeros(3, np.uint8), "lengths": [2**32 - 1, 4]}
    with pytest.raises(ServiceError, match="add up to 4294967299"):
        client._exchange("SealMessages", fields)
    assert "shared_secrets" not in wire.codecs("SealMessages")[1].decode(b"")


def test_items_are_counted_and_charged_for(tmp_path):
    with (
        LocalServer(tmp_path, device="cpu", items_per_second=1) as server,
        Client(server.grpc, server.token, attempts=1) as client,
        browser(server) as web,
    ):
        client.seal_to(PK[0], [b"x"] * 50)
        assert outcome(client.seal_to, PK[0], b"x") is Code.RESOURCE_EXHAUSTED
        assert metric(web, "items_total") == 50
        deadline = time.monotonic() + 10
        while not (usage := server.store.accounts.listing("usage")) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert [(row["operation"], row["total"]) for row in usage] == [("seal", 50)]
