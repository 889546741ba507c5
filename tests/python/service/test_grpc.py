import asyncio
import re
from importlib import resources

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_tools import protoc

import tensorkem
from programs import eventually
from serving import metric, outcome
from support import ROOT, assert_same, distinct_rows, with_coefficient_q
from tensorkem import keys
from tensorkem.service import wire
from tensorkem.service.client import AsyncClient, Client, Code, ServiceError

KEM = tensorkem.KEM("ML-KEM-768", "cpu")


def test_the_descriptor_is_that_of_the_proto_file(tmp_path):
    arguments = [f"-I{ROOT / 'proto'}", f"-o{tmp_path / 'fresh'}", "tensorkem/v1/service.proto"]
    assert protoc.main(["protoc", *arguments]) == 0
    shipped = resources.files("tensorkem.service") / "service.binpb"
    assert (tmp_path / "fresh").read_bytes() == shipped.read_bytes()


def test_batches_are_split_to_fit_both_grpc_and_the_server(client):
    public, secret = keys.generate("ML-KEM-512")
    assert client.create_key("k", secret_key=secret.pem()).public_key == public
    made = client.encapsulate("k", 12_000)
    assert distinct_rows(made.shared_secrets) == 12_000
    assert_same(tensorkem.KEM(made.scheme).decaps(secret, made.ciphertexts), made.shared_secrets)
    assert_same(client.decapsulate("k", made.ciphertexts).shared_secrets, made.shared_secrets)
    assert len(client.decapsulate("k", [])) == 0


def test_a_wide_scheme_is_split_without_the_right_to_read(client, server, tenant):
    client.create_key("k", "ML-KEM-1024")
    _, token = server.store.accounts.create_token(tenant, 60, ["encapsulate"])
    with Client(server.grpc, token) as narrow:
        assert distinct_rows(narrow.encapsulate("k", 7000).shared_secrets) == 7000


@pytest.mark.parametrize(
    "name", ["X-Wing", "X25519MLKEM768", "Saber", "NTRU-HRSS-701", "FrodoKEM-640-AES"]
)
def test_a_pair_of_any_scheme_is_imported(client, name):
    (public, secret), other = keys.generate(name), keys.generate(name).public_key
    for wrong, message in (
        (other, "not a valid pair"),
        (public[1:], "public_key"),
    ):
        with pytest.raises(ServiceError, match=message):
            client.create_key("k", name, secret_key=secret, public_key=wrong)
    assert client.create_key("k", name, secret_key=secret, public_key=public).public_key == public
    assert client.create_key("derived", name, secret_key=secret).public_key == public
    ct, ss = tensorkem.KEM(name, "cpu").encaps(public, 1)
    assert_same(client.decapsulate("k", ct).shared_secrets, ss)


def test_the_example_in_the_manual(server, token):
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.S))
    exec(code.replace("127.0.0.1:8751", server.grpc).replace("10_000", "10"), {"token": token})


def test_given_and_registered_public_keys(client):
    pk, sk = KEM.keygen(3)
    made = client.encapsulate_to(pk[0].tobytes(), count=4)
    assert_same(KEM.decaps(sk[:1], made.ciphertexts), made.shared_secrets)

    ids = ["a'; --", "b", "\u00e7 %_"]
    assert client.register(ids, with_coefficient_q(pk, [1])).statuses.tolist() == [0, 1, 0]
    made = client.encapsulate_to_ids(ids)
    assert made.statuses.tolist() == [0, 2, 0]
    assert not made.ciphertexts[1].any()
    assert_same(KEM.decaps(sk, made.ciphertexts)[::2], made.shared_secrets[::2])
    assert client.forget(ids[:2]).statuses.tolist() == [0, 2]
    assert client.encapsulate_to_ids(ids).statuses.tolist() == [2, 2, 0]


def test_the_life_of_a_key(client, server, tenant):
    client.create_key("k", "X-Wing")
    old = client.encapsulate("k")
    assert client.rotate_key("k").version == client.encapsulate("k").version == 2
    assert_same(
        client.decapsulate("k", old.ciphertexts, version=1).shared_secrets, old.shared_secrets
    )

    client.disable_key("k")
    assert outcome(client.encapsulate, "k", version=1) is Code.FAILED_PRECONDITION
    assert client.destroy_key("k").destroy_at > 0
    assert client.enable_key("k", 2).destroy_at == 0
    eventually(lambda: client.get_key("k", 1).state == "destroyed")
    assert server.store.keys.find(tenant, "k", 1).sealed is None
    assert outcome(client.enable_key, "k", 1) is Code.FAILED_PRECONDITION
    assert client.encapsulate("k").version == 2
    log = [(e["action"], e["subject"]) for e in server.store.accounts.listing("audit", tenant)]
    assert (log[1], log[-1]) == (("created", "k/1"), ("destroyed", "k/1"))
    assert server.store.accounts.listing("usage", tenant)[0]["operation"] == "decapsulate"


def test_tenants_and_rights(client, server, tenant):
    for name in "a1", "b1", "a2", "a3":
        client.create_key(name)
    client.register(["id"], KEM.keygen().public_key)
    assert [key.name for key in client.list_keys(page_size=3)] == ["a1", "a2", "a3", "b1"]
    accounts = server.store.accounts

    with Client(server.grpc, accounts.create_token(f"{tenant}-rival", 60)[1]) as rival:
        assert rival.list_keys() == []
        assert (
            outcome(rival.encapsulate, "a1") is outcome(rival.destroy_key, "a1") is Code.NOT_FOUND
        )
        assert rival.encapsulate_to_ids(["id"]).statuses.tolist() == [2]
        accounts.set_enabled(f"{tenant}-rival", False)
        eventually(lambda: outcome(rival.list_keys) is Code.UNAUTHENTICATED)
        with pytest.raises(ServiceError, match="tenant is disabled"):
            rival.list_keys()

    identifier, token = accounts.create_token(tenant, 60, ["read", "encapsulate"], ["a*"])
    with Client(server.grpc, token) as narrow:
        assert [key.name for key in narrow.list_keys(page_size=1)] == ["a1", "a2", "a3"]
        made = narrow.encapsulate("a1")
        assert outcome(narrow.encapsulate, "b1") is Code.PERMISSION_DENIED
        assert outcome(narrow.decapsulate, "a1", made.ciphertexts) is Code.PERMISSION_DENIED
        assert outcome(narrow.rotate_key, "a1") is Code.PERMISSION_DENIED
        accounts.revoke_token(identifier)
        eventually(lambda: outcome(narrow.encapsulate, "a1") is Code.UNAUTHENTICATED)

    with Client(server.grpc, accounts.create_token(tenant, 0)[1]) as late:
        assert outcome(late.list_keys) is Code.UNAUTHENTICATED


def test_small_requests_merge_and_stay_apart(server, token, web):
    pk, sk = KEM.keygen(300)
    pk = with_coefficient_q(pk, range(0, 300, 7))

    async def all_at_once():
        async with AsyncClient(server.grpc, token) as client:
            return await asyncio.gather(*map(client.encapsulate_to, pk))

    before = metric(web, "batches_total")
    replies = asyncio.run(all_at_once())
    assert metric(web, "batches_total") - before < 300
    for i, reply in enumerate(replies):
        assert reply.statuses.tolist() == [i % 7 == 0]
        opened = KEM.decaps(sk[i], reply.ciphertexts)
        assert np.array_equal(opened, reply.shared_secrets) == (i % 7 != 0)


def test_a_pool_hands_each_entry_out_once(client, web):
    client.create_key("k", pool=20)
    before = metric(web, "pooled_items_total")
    replies = [client.encapsulate("k", 3) for _ in range(40)]
    assert metric(web, "pooled_items_total") - before >= 60
    secrets = np.vstack([reply.shared_secrets for reply in replies])
    assert distinct_rows(secrets) == 120
    ciphertexts = np.vstack([reply.ciphertexts for reply in replies])
    assert_same(client.decapsulate("k", ciphertexts).shared_secrets, secrets)
    client.disable_key("k")
    assert outcome(client.encapsulate, "k") is Code.FAILED_PRECONDITION


def test_the_client_s_stream_outlasts_refusals_and_sharing(client, server, token):
    public_key = client.create_key("k").public_key
    ct, ss = KEM.encaps(public_key, 5)

    async def scenario():
        async with AsyncClient(server.grpc, token) as connected:
            with connected.stream() as stream:
                assert_same((await stream.decapsulate("k", ct)).shared_secrets, ss)
                with pytest.raises(ServiceError, match="no key named absent"):
                    await stream.decapsulate("absent", ct)
                replies = await asyncio.gather(*(stream.decapsulate("k", row) for row in ct))
                assert_same(np.vstack([reply.shared_secrets for reply in replies]), ss)
                assert len(await stream.encapsulate("k", 2)) == 2
        async with AsyncClient(server.grpc, "tk_wrong") as stranger:
            with stranger.stream() as stream, pytest.raises(ServiceError, match="unknown"):
                await stream.encapsulate("k")

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("message", "code"),
    [(b"\xff" * 40_000, "INVALID_ARGUMENT"), (bytes((8 << 20) + 1), "RESOURCE_EXHAUSTED")],
    ids=["damaged", "a byte too large"],
)
def test_a_bad_message_is_refused(server, token, message, code):
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError, match=code):
        channel.unary_unary("/tensorkem.v1.Kem/Decapsulate")(
            message, metadata=[("authorization", f"Bearer {token}")]
        )


def test_streams_health_and_reflection(client, server, token):
    client.create_key("k")
    request, reply = (codec.message_type for codec in wire.codecs("EncapsulateStream"))
    with grpc.insecure_channel(server.grpc) as channel:
        path = "/tensorkem.v1.Kem/EncapsulateStream"
        stub = channel.stream_stream(path, request.SerializeToString, reply.FromString)
        requests = [request(name="k", count=2), request(name="k"), request(name="absent")]
        replies = stub(iter(requests), metadata=[("authorization", f"Bearer {token}")])
        assert [len(next(replies).statuses) for _ in range(2)] == [2, 1]
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            next(replies)

        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert reflected.FindFileContainingSymbol("tensorkem.v1.Kem").package == "tensorkem.v1"


def test_a_lone_id_is_not_taken_for_its_letters(client):
    pk = KEM.keygen(3).public_key
    client.register(iter("ab"), pk[:2])
    client.register("ab", memoryview(pk[2]))
    assert client.encapsulate_to_ids("ab").statuses.tolist() == [0]
    assert client.forget("ab").statuses.tolist() == [0]
    assert client.encapsulate_to_ids(["a", "b", "ab"]).statuses.tolist() == [0, 0, 2]


def test_no_keys_give_no_results(client):
    for made in client.encapsulate_to([]), client.encapsulate_to_ids([]):
        assert (made.ciphertexts.shape, made.shared_secrets.shape) == ((0, 1088), (0, 32))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.create_key("k", "ML-KEM-768", secret_key=64), TypeError, "bytes-like"),
        (lambda c: c.create_key("k", pool=-1), ValueError, "pool: expected an integer from 0"),
        (lambda c: c.get_key(5), TypeError, "name: expected text"),
        (lambda c: c.encapsulate("k", 2.5), TypeError, "count: expected an integer"),
        (lambda c: c.forget([1, 2]), TypeError, "ids: expected text"),
        (lambda c: c.enroll_device(bytes(16), "secret"), TypeError, "enrolment: expected bytes$"),
        (lambda c: c.decapsulate("k", "AAAA"), TypeError, "decode hex or base64"),
    ],
)
def test_the_client_names_a_wrong_argument(client, call, error, message):
    with pytest.raises(error, match=message):
        call(client)
    assert client.list_keys() == []


def test_a_token_as_it_comes_from_a_file(server, token):
    with Client(server.grpc, f"\ufeff{token}\r\n") as client:
        assert client.list_keys() == []
    with pytest.raises(ValueError, match="token: expected one word"):
        Client(server.grpc, f"{token}\n{token}")
