"""The forms of HPKE's operands, its failures and its limits."""

import pickle

import numpy as np
import pytest

from support import (
    affordable,
    assert_same,
    distinct_rows,
    is_emulated,
    random_rows,
    run_cli,
    with_coefficient_q,
)
from tensorkem import DeviceArray, InvalidIndexError, InvalidKeyError, hpke

PSK = {"psk": bytes(range(32)), "psk_id": b"fleet"}


@pytest.fixture
def suite(device):
    return hpke.Suite(device=device)


@pytest.mark.parametrize("name", ["ML-KEM-768", "X-Wing"])
def test_every_form_of_key_agrees_with_the_cpu(device, name):
    suite, cpu = hpke.Suite(name, device=device), hpke.Suite(name, device="cpu")
    n = affordable(suite.kem)
    pk, seeds = suite.keygen(n)
    messages, coins = random_rows(n, 32), random_rows(n, suite.kem.encaps_coin_bytes, 1)
    sealed = cpu.seal(pk, messages, coins=coins, info=b"info")
    assert_same(suite.seal(pk, messages, coins=coins, info=b"info"), sealed)
    assert_same(suite.seal(suite.prepare_public(pk), messages, coins=coins, info=b"info"), sealed)
    for keys in seeds, cpu.kem.keygen(coins=seeds).secret_key, suite.prepare_secret(seeds):
        assert_same(suite.open(keys, sealed, info=b"info"), messages)

    sealed = suite.seal(pk[0], messages)
    assert distinct_rows(sealed[:, -48:]) == n
    for key in seeds[0], suite.prepare_secret(bytes(seeds[0])):
        assert_same(suite.open(key, sealed), messages)
    index = np.arange(n)[::-1] % 3
    sealed = suite.seal(suite.prepare_public(pk[:3]), messages, index=index)
    assert_same(suite.open(suite.prepare_secret(seeds[:3]), sealed, index=index), messages)


def test_results_have_the_form_of_the_messages(suite):
    pk, sk = suite.keygen()
    assert suite.open(sk, suite.seal(pk, b"one")) == b"one"
    assert suite.open(sk, suite.seal(pk, b"")) == b""
    assert suite.open(sk, suite.seal(pk, [b"a", b"", bytearray(b"bc")])) == [b"a", b"", b"bc"]
    assert suite.open(sk, suite.seal(pk, [])) == []
    assert suite.seal(pk, b"abc", 2).shape == (2, 3 + suite.overhead)
    sealed = suite.seal(pk, b"same", info=[b"a", b"bc"])
    assert suite.open(sk, sealed, info=[b"a", b"bc"]) == [b"same", b"same"]
    out = np.zeros((2, 4), np.uint8)
    assert suite.open(sk, suite.seal(pk, b"same", 2), out=out) is out
    assert out.tobytes() == b"samesame"
    assert repr(pickle.loads(pickle.dumps(suite))) == repr(suite)


def test_arrays_on_the_gpu_stay_there(gpu):
    suite = hpke.Suite(device=gpu)
    pk, sk, messages = *suite.keygen(5), random_rows(5, 21)
    there = [DeviceArray.from_numpy(each, gpu) for each in (pk, sk, messages)]
    sealed = suite.seal(there[0], there[2], aad=[b"a"] * 5)
    opened = suite.open(there[1], sealed, aad=b"a")
    assert isinstance(opened, DeviceArray)
    assert_same(opened, messages)


def test_long_and_short_messages_in_one_list(suite):
    """They are cut into runs, each of which must find its own keys, coins and status."""
    lengths = [3, 0, 9, 400_000, 1, 2, 70, 5, 4, 3, 2]
    messages = [bytes([i]) * length for i, length in enumerate(lengths)]
    pk, sk = suite.keygen(len(messages))
    coins = random_rows(len(messages), 32)
    sealed = suite.seal(suite.prepare_public(pk), messages, coins=coins)
    cpu = hpke.Suite(device="cpu")
    for i, message in enumerate(messages):
        assert sealed[i] == cpu.seal(bytes(pk[i]), message, coins=bytes(coins[i]))
    sealed[9] = sealed[8]
    with pytest.raises(hpke.OpenError) as caught:
        suite.open(sk, sealed)
    assert caught.value.indices == [9]
    assert caught.value.result == [*messages[:9], bytes(4), messages[10]]


@pytest.mark.parametrize("aead", hpke.AEADS)
def test_a_flipped_bit_in_any_byte_fails_that_item_alone(device, aead):
    suite = hpke.Suite("ML-KEM-512", aead=aead, device=device)
    pk, sk = suite.keygen()
    good = np.frombuffer(suite.seal(pk, b"\xff" * 20), np.uint8)
    places = np.arange(len(good))[:: -67 if is_emulated(suite.kem) else 1]
    sealed = np.tile(good, (len(places) + 1, 1))
    sealed[np.arange(len(places)), places] ^= (1 << places % 8).astype(np.uint8)
    out, status = np.full((len(sealed), 20), 7, np.uint8), np.full(len(sealed), 9, np.uint8)
    suite.open(sk, sealed, out=out, status=status)
    assert status.tolist() == [3] * len(places) + [0]
    assert not out[:-1].any()
    assert (out[-1] == 0xFF).all()


def test_cut_and_misdirected_items(suite):
    pk, sk = suite.keygen(2)
    good, other = suite.seal(pk, [b"message"] * 2, info=b"i", aad=b"a", **PSK)
    items = [good[:-1], good, good[:1104], good[:1103], good[:1088], b"", other, good + b"\0"]
    with pytest.raises(hpke.OpenError, match=r"items 0, 2, 3, 4, 5, 6, 7$") as caught:
        suite.open(sk[0], items, info=b"i", aad=b"a", **PSK)
    assert caught.value.result == [bytes(6), b"message", b"", b"", b"", b"", bytes(7), bytes(8)]
    for wrong in {"info": b""}, {"aad": b""}, {"psk": bytes(32)}, {"psk_id": b"x"}:
        with pytest.raises(hpke.OpenError):
            suite.open(sk[0], good, **{"info": b"i", "aad": b"a", **PSK, **wrong})
    with pytest.raises(hpke.OpenError):
        suite.open(sk[0], good[:100])


def test_a_bad_key_gets_no_ciphertext_and_a_bad_index_no_message(suite):
    pk, sk = suite.keygen(3)
    with pytest.raises(InvalidKeyError) as caught:
        suite.seal(with_coefficient_q(pk, [1]), [b"a", b"secret", b"c"])
    sealed = caught.value.result
    assert caught.value.indices == [1]
    assert sealed[1] == bytes(6 + suite.overhead)
    with pytest.raises(InvalidIndexError) as caught:
        suite.open(suite.prepare_secret(sk), [sealed[0], sealed[0]], index=[0, 3])
    assert caught.value.result == [b"a", b"\0"]


def test_the_longest_message():
    suite = hpke.Suite(device="cpu")
    pk, sk = suite.keygen()
    message = np.random.default_rng(0).bytes(hpke.MAX_MESSAGE_BYTES)
    assert suite.open(sk, suite.seal(pk, [message, b"a"])) == [message, b"a"]
    with pytest.raises(ValueError, match=r"messages\[1\]: expected at most 16777216 bytes"):
        suite.seal(pk, [b"a", message + b"a"])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"info": bytes(65536)}, ValueError, "info: expected at most 65535"),
        ({"psk": bytes(32)}, ValueError, "go together"),
        ({"psk": bytes(31), "psk_id": b"a"}, ValueError, "psk: expected at least 32"),
        ({"psk": bytes(32), "psk_id": [b"a", b""]}, ValueError, r"psk_id\[1\]: expected at least"),
        ({"aad": [b"a"] * 3}, ValueError, "expected 3 items"),
        ({"info": "text"}, TypeError, "encode"),
        ({"info": [b"a", 1]}, TypeError, r"info\[1\]: expected bytes"),
        ({"index": [0, 0]}, TypeError, "needs prepared keys"),
    ],
)
def test_bad_arguments_are_named(options, error, words):
    suite = hpke.Suite(device="cpu")
    with pytest.raises(error, match=words):
        suite.seal(suite.keygen(2).public_key, b"text", **options)


def test_unknown_suites_are_refused():
    assert hpke.Suite("xwing", "hkdf_sha512", "chacha20poly1305").aead == "ChaCha20-Poly1305"
    for names, words in [(["Saber"], "not defined"), (["X-Wing", "MD5"], "HKDF-SHA256")]:
        with pytest.raises(ValueError, match=words):
            hpke.Suite(*names)


def test_the_benchmark_checks_and_prints_both_operations():
    printed = run_cli("bench", "--hpke", "--device", "cpu", "--batch", 3, "--seconds", 0).stdout
    assert (printed.count(" seal "), printed.count(" open ")) == (4, 4)


def test_suites_share_a_kem(device):
    first = hpke.Suite("ML-KEM-512", device=device)
    second = hpke.Suite(first.kem)
    pk, sk = first.keygen()
    assert second.kem is first.kem
    assert second.open(sk, first.seal(pk, b"text")) == b"text"
    with pytest.raises(TypeError, match="its own device"):
        hpke.Suite(first.kem, device="cpu")
