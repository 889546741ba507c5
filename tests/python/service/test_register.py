"""`tensorkem register`."""

import base64
import json
import os
from pathlib import Path

import pytest

from support import run_cli, with_coefficient_q
from tensorkem import hpke, keys

pytestmark = pytest.mark.usefixtures("scratch")
SUITE = hpke.Suite(device="cpu")


@pytest.fixture
def register(server, token):
    def run(*options, token=token, status=0):
        environment = os.environ | {"TENSORKEM_TOKEN": token}
        command = "register", "--service", server.grpc, "--public", *options
        return run_cli(*command, env=environment, status=status)

    return run


def save(ids, public_keys):
    rows = [
        f"{id};{base64.b64encode(key).decode()}" for id, key in zip(ids, public_keys, strict=True)
    ]
    Path("fleet.csv").write_text("\r\n".join(["ID;Public Key", *rows]), "utf-8-sig")


def test_a_table_is_registered_and_sealed_to(register, client):
    ids, (pk, sk) = [f"pump-{i}" for i in range(2500)], SUITE.keygen(2500)
    save(ids, pk)
    for _ in range(2):
        summary = json.loads(register("fleet.csv", "--json").stdout)
        assert summary == {"scheme": "ML-KEM-768", "count": 2500}
    assert SUITE.open(sk, list(client.seal_to_ids(ids, b"x"))) == [b"x"] * 2500
    save(ids, [*pk[:-1], pk[0]])
    error = register("fleet.csv", status=1).stderr
    assert "'pump-2499': give --replace (at least 2,048 are registered" in error
    register("fleet.csv", "--replace")
    assert SUITE.open(sk[:1], list(client.seal_to_ids(ids[-1], b"x"))) == [b"x"]


def test_a_bad_row_stops_or_is_listed(register, client):
    save(["a", "b", "x" * 129, "a", "c"], with_coefficient_q(SUITE.keygen(5).public_key, [1]))
    assert "line 4" in register("fleet.csv", status=1).stderr
    register("fleet.csv", "--rejects", "bad.csv")
    lines = [row.split(",")[2] for row in Path("bad.csv").read_text().splitlines()[1:]]
    assert sorted(lines) == ["3", "4", "5"]
    assert [each.id for each in client.list_public_keys()] == ["a", "c"]


def test_a_folder_and_the_token(register, client, server, tenant):
    Path("keys").mkdir()
    keys.save("keys/gate.pem", keys.generate("ML-KEM-1024").public_key)
    assert "TENSORKEM_TOKEN" in register("keys", token="", status=2).stderr
    _, narrow = server.store.accounts.create_token(tenant, 60, ["seal"])
    assert "lacks the right to register" in register("keys", token=narrow, status=1).stderr
    register("keys")
    assert [(each.id, each.scheme) for each in client.list_public_keys()] == [
        ("gate", "ML-KEM-1024")
    ]


def test_an_id_is_the_same_however_its_accents_are_composed(register, client):
    pk, sk = SUITE.keygen(2)
    save(["Z\xfcrich"], pk[:1])
    register("fleet.csv")
    save(["Zu\u0308rich"], pk[1:])
    assert "give --replace" in register("fleet.csv", status=1).stderr
    register("fleet.csv", "--replace")
    assert SUITE.open(sk[1:], list(client.seal_to_ids("Z\xfcrich", b"x"))) == [b"x"]
