import json

import numpy as np
import pytest

from support import (
    assert_same,
    exchange,
    is_emulated,
    is_heavy,
    is_slow,
    on_real_gpu,
    only_if,
    random_rows,
)
from tensorkem import selftest


def column(cases, field):
    return np.array([list(bytes.fromhex(case[field])) for case in cases], np.uint8)


@only_if(lambda scheme, device: not is_slow(scheme, device))
def test_accumulated_digest(kem, pytestconfig):
    wants_long = pytestconfig.option.long and kem.name.startswith("ML-KEM") and not is_emulated(kem)
    if on_real_gpu(kem) or wants_long:
        rounds = 10_000
    elif is_emulated(kem):
        rounds = 10
    else:
        rounds = 10 if is_heavy(kem) else 100
    known = selftest.known_digests(kem.name)
    rounds = max(length for length in known if length <= rounds)
    assert selftest.accumulated_digest(kem, rounds) == known[rounds]


def test_published_cases(kem, test_data):
    """These include seeds whose matrix needs extra blocks of the XOF."""
    vectors = json.loads((test_data / "vectors" / f"{kem.name}.json").read_text())
    for name, size in vectors["sizes"].items():
        assert getattr(kem, name.replace("coins", "coin") + "_bytes") == size
    digests = {int(rounds): digest for rounds, digest in vectors["accumulated"].items()}
    assert digests == selftest.known_digests(kem.name)
    if not (cases := vectors["cases"]):
        return
    for case in cases:
        case.setdefault("decapsulated_secret", case["shared_secret"])
    v = {field: column(cases, field) for field in cases[0] if field != "note"}
    pk, sk = v["public_key"], v["secret_key"]
    assert_same(kem.keygen(coins=v["keygen_coins"]), (pk, sk))
    assert_same(kem.encaps(pk, coins=v["encaps_coins"]), (v["ciphertext"], v["shared_secret"]))
    assert_same(kem.decaps(sk, v["ciphertext"]), v["decapsulated_secret"])
    assert_same(kem.decaps(sk, v["bad_ciphertext"]), v["bad_shared_secret"])


def acvp_groups(test_data, file, scheme):
    groups = json.loads((test_data / "vectors/acvp" / file).read_text())["testGroups"]
    return {g.get("function"): g["tests"] for g in groups if g["parameterSet"] == scheme}


def accepts(operation, *arguments):
    try:
        operation(*arguments)
    except ValueError:
        return False
    return True


@pytest.mark.schemes("ML-KEM-*")
def test_acvp(kem, test_data):
    tests = acvp_groups(test_data, "ML-KEM-keyGen.json", kem.name)[None]
    coins = np.hstack([column(tests, "d"), column(tests, "z")])
    assert_same(kem.keygen(coins=coins), (column(tests, "ek"), column(tests, "dk")))

    groups = acvp_groups(test_data, "ML-KEM-encapDecap.json", kem.name)
    tests = groups["encapsulation"]
    made = kem.encaps(column(tests, "ek"), coins=column(tests, "m"))
    assert_same(made, (column(tests, "c"), column(tests, "k")))
    tests = groups["decapsulation"]
    assert_same(kem.decaps(column(tests, "dk"), column(tests, "c")), column(tests, "k"))
    for test in groups["encapsulationKeyCheck"]:
        assert accepts(kem.encaps, bytes.fromhex(test["ek"])) == test["testPassed"]
    for test in groups["decapsulationKeyCheck"]:
        dk = bytes.fromhex(test["dk"])
        assert accepts(kem.decaps, dk, bytes(kem.ciphertext_bytes)) == test["testPassed"]


@pytest.mark.schemes("ML-KEM-768", "ML-KEM-1024")
def test_exchange_with_cryptography(kem):
    mlkem = pytest.importorskip("cryptography.hazmat.primitives.asymmetric.mlkem")
    prefix = kem.name.replace("-", "")
    theirs = getattr(mlkem, prefix + "PrivateKey").generate()
    ct, ss = kem.encaps(theirs.public_key().public_bytes_raw())
    assert theirs.decapsulate(ct) == ss

    pk, sk = kem.keygen()
    ss, ct = getattr(mlkem, prefix + "PublicKey").from_public_bytes(pk).encapsulate()
    assert kem.decaps(sk, ct) == ss


def test_the_model_agrees(reference, model):
    """Needs no published vector."""
    pk, sk, coins, ct, ss = (each.tobytes() for each in exchange(reference, 1))
    assert model.keygen(random_rows(1, reference.keygen_coin_bytes).tobytes()) == (pk, sk)
    assert model.encaps(pk, coins) == (ct, ss)
    damaged = bytes([ct[0] ^ 1]) + ct[1:]
    assert model.decaps(sk, damaged) == reference.decaps(sk, damaged)
