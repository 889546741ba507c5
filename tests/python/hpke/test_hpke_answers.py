"""HPKE against its vectors, its model and `cryptography`."""

import hashlib
import itertools
import json

import numpy as np
import pytest
from cryptography.hazmat.primitives import hpke as peer
from cryptography.hazmat.primitives.asymmetric import mlkem, x25519

from models import hpke as model
from support import is_emulated, random_rows
from tensorkem import hpke, selftest

KEM_IDS = dict(zip(hpke.KEMS, (0x40, 0x41, 0x42, 0x647A), strict=True))
KDF_IDS = dict(zip(hpke.KDFS, (1, 2, 3, 0x10, 0x11), strict=True))
AEAD_IDS = dict(zip((*hpke.AEADS, "export-only"), (1, 2, 3, 0xFFFF), strict=True))


def texts(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.bytes(length) for length in lengths]


def contexts(suite, sk, sealed, **inputs):
    """The model's, from the KEM's secrets, which have tests of their own and are slow there."""
    kem = hpke.Suite(suite.kem.name, device="cpu").kem
    ids = model.Suite(KEM_IDS[kem.name], KDF_IDS[suite.kdf], AEAD_IDS[suite.aead])
    encs = [bytes(item[: kem.ciphertext_bytes]) for item in sealed]
    for i, shared in enumerate(kem.decaps(kem.keygen(coins=sk).secret_key, encs)):
        yield ids.schedule(bytes(shared), **{name: each[i] for name, each in inputs.items()})


@pytest.fixture(scope="module")
def vectors(test_data):
    return json.loads((test_data / "vectors/hpke.json").read_text())


def test_the_model_gives_every_vector(vectors):
    cases = list(itertools.chain(*vectors.values()))
    assert [model.mismatches(case) for case in cases] == [[]] * 72


def modelled_digest(suite):
    kem = suite.kem
    seeds, coins, messages = selftest._columns(3, kem.keygen_coin_bytes, kem.encaps_coin_bytes, 150)
    encs = kem.encaps(kem.keygen(coins=seeds).public_key, coins=coins).ciphertext
    senders = contexts(suite, seeds, encs, info=[b"tensorkem"] * 3)
    sealed = (
        bytes(enc) + sender.seal(bytes(message), b"tensorkem")
        for enc, sender, message in zip(encs, senders, messages, strict=True)
    )
    return hashlib.sha3_256(b"".join(sealed)).hexdigest()


@pytest.mark.parametrize("kem", hpke.KEMS)
def test_the_selftest_expects_what_the_model_seals(kem):
    for kdf, aead in itertools.product(hpke.KDFS, hpke.AEADS):
        suite = hpke.Suite(kem, kdf, aead, "cpu")
        assert selftest._digests("hpke")[kem][kdf][aead] == modelled_digest(suite)
        selftest.check_hpke(suite)


def test_the_official_vectors(vectors, device):
    for case in vectors["official"]:
        names = (
            next(name for name, known in ids.items() if known == case[key])
            for ids, key in ((KEM_IDS, "kem_id"), (KDF_IDS, "kdf_id"), (AEAD_IDS, "aead_id"))
        )
        suite = hpke.Suite(*names, device)
        v = {key: bytes.fromhex(text) for key, text in case.items() if isinstance(text, str)}
        agreed = {key: v[key] for key in ("info", "psk", "psk_id") if key in v}
        assert suite.derive_key_pair(v["ikmR"]) == (v["pkRm"], v["skRm"])
        for first in case["encryptions"][:1]:
            aad, pt, ct = (bytes.fromhex(first[key]) for key in ("aad", "pt", "ct"))
            assert suite.seal(v["pkRm"], pt, aad=aad, coins=v["ikmE"], **agreed) == v["enc"] + ct
            assert suite.open(v["skRm"], v["enc"] + ct, aad=aad, **agreed) == pt
        for each in case["exports"][: 1 if is_emulated(suite.kem) else None]:
            asked = bytes.fromhex(each["exporter_context"]), each["L"]
            secret = bytes.fromhex(each["exported_value"])
            sent = suite.send_export(v["pkRm"], *asked, coins=v["ikmE"], **agreed)
            assert sent == (v["enc"], secret)
            assert suite.receive_export(v["skRm"], v["enc"], *asked, **agreed) == secret


@pytest.mark.parametrize("kdf", hpke.KDFS)
def test_the_schedule_at_every_length_of_its_inputs(device, kdf):
    suite = hpke.Suite("ML-KEM-512", kdf, device=device)
    lengths = [*range(0, 260, 13 if is_emulated(suite.kem) else 1), 65535]
    agreed = {
        "info": texts(lengths),
        "psk": texts([max(length, 32) for length in lengths[::-1]], 1),
        "psk_id": texts([length * 7 % 200 + 1 for length in lengths], 2),
    }
    asked = texts([length * 3 % 300 for length in lengths], 3)
    pk, sk = suite.keygen(len(lengths))
    sealed, secrets = suite.send_export(pk, asked, 345, messages=b"text", **agreed)
    for i, context in enumerate(contexts(suite, sk, sealed, **agreed)):
        assert bytes(sealed[i][768:]) == context.seal(b"text"), lengths[i]
        assert bytes(secrets[i]) == context.export(asked[i], 345), lengths[i]
    assert (suite.receive_export(sk, sealed[:, :768], asked, 345, **agreed) == secrets).all()


@pytest.mark.parametrize(("kdf", "longest"), [("HKDF-SHA384", 255 * 48), ("SHAKE128", 65535)])
def test_the_longest_export(device, kdf, longest):
    suite = hpke.Suite("ML-KEM-512", kdf, "export-only", device)
    pk, sk = suite.keygen(2)
    enc, secrets = suite.send_export(pk, b"context", longest)
    assert list(map(bytes, secrets)) == [
        context.export(b"context", longest) for context in contexts(suite, sk, enc)
    ]
    with pytest.raises(ValueError, match=str(longest)):
        suite.send_export(pk, b"context", longest + 1)
    with pytest.raises(ValueError, match="takes no message"):
        suite.seal(pk, b"text")


@pytest.mark.parametrize("aead", hpke.AEADS)
@pytest.mark.parametrize("around", ["blocks", "warps"])
def test_messages_of_every_length(device, aead, around):
    suite = hpke.Suite("ML-KEM-512", aead=aead, device=device)
    lengths = [0, 1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 511, 512, 513, 1024, 1025]
    if around == "warps":
        lengths = [0, 5, 1000, 16383, 16384, 16385, 20001]
    elif not is_emulated(suite.kem):
        lengths += range(300)
    messages, aad = texts(lengths), texts(lengths[::-1], 1)
    pk, sk = suite.keygen(len(lengths))
    sealed = suite.seal(pk, messages, aad=aad)
    for i, context in enumerate(contexts(suite, sk, sealed)):
        assert sealed[i][768:] == context.seal(messages[i], aad[i]), lengths[i]
    assert suite.open(sk, sealed, aad=aad) == messages


@pytest.mark.parametrize("aead", hpke.AEADS)
@pytest.mark.parametrize("length", [0, 1, 32, 77])
def test_rows_of_one_length(device, aead, length):
    suite = hpke.Suite("ML-KEM-512", aead=aead, device=device)
    pk, sk = suite.keygen(3)
    messages, aad = random_rows(3, length), np.full((3, 41), 0xFF, np.uint8)
    sealed = suite.seal(pk, messages, aad=aad)
    for i, context in enumerate(contexts(suite, sk, sealed)):
        assert bytes(sealed[i, 768:]) == context.seal(bytes(messages[i]), bytes(aad[i]))
    assert np.array_equal(suite.open(sk, sealed, aad=aad), messages)


def peer_key(kem, seed):
    if kem == "X-Wing":
        parts = hashlib.shake_256(seed).digest(96)
        curve = x25519.X25519PrivateKey.from_private_bytes(parts[64:])
        return peer.MLKEM768X25519PrivateKey(peer_key("ML-KEM-768", parts[:64]), curve)
    return getattr(mlkem, kem.replace("-", "") + "PrivateKey").from_seed_bytes(seed)


@pytest.mark.parametrize("name", ["ML-KEM-768", "ML-KEM-1024", "X-Wing"])
def test_every_suite_both_ways_with_cryptography(device, name):
    theirs = getattr(peer.KEM, name.replace("X-Wing", "MLKEM768_X25519").replace("-", ""))
    for kdf, aead in itertools.product(hpke.KDFS, hpke.AEADS):
        suite = hpke.Suite(name, kdf, aead, device)
        other = peer.Suite(
            theirs,
            getattr(peer.KDF, kdf.replace("-", "_")),
            getattr(peer.AEAD, aead.replace("-", "_").upper()),
        )
        pk, sk = suite.keygen()
        key = peer_key(name, sk)
        assert other.decrypt(suite.seal(pk, b"ours", info=b"i"), key, info=b"i") == b"ours"
        sealed = other.encrypt(b"theirs", key.public_key(), info=b"i")
        assert suite.open(sk, sealed, info=b"i") == b"theirs"
        if is_emulated(suite.kem):
            break
