import hashlib

import numpy as np
import pytest

import tensorkem
from support import (
    DEVICES,
    EMULATED,
    affordable,
    assert_same,
    distinct_rows,
    exchange,
    is_emulated,
    only_if,
    random_rows,
)


def misaligned(array):
    """The same rows at an odd address and an odd stride, between bytes that must stay 0xA5."""
    frame = np.full((len(array), array.shape[1] + 3 + array.shape[1] % 2), 0xA5, np.uint8)
    frame[:, 1 : 1 + array.shape[1]] = array
    return frame[:, 1 : 1 + array.shape[1]]


def assert_frame_untouched(view):
    assert (view.base[:, 0] == 0xA5).all()
    assert (view.base[:, 1 + view.shape[1] :] == 0xA5).all()


def test_any_batch_size_gives_the_same_rows(kem, reference):
    limit = 33 if kem.name == "ML-KEM-768" else 0
    sizes = [n for n in (0, 1, 31, 33, 1025, 4999) if n <= max(limit, affordable(kem))]
    # The reference cycles through a prime number of rows, so that it costs little.
    period = min(max(sizes), 7 if affordable(reference) < 100 else 37)
    seeds = random_rows(period, kem.keygen_coin_bytes)
    expected = seeds, *exchange(reference, period)
    for n in sizes:
        keygen_coins, pk, sk, coins, ct, ss = (each[np.arange(n) % period] for each in expected)
        assert_same(kem.keygen(coins=keygen_coins), (pk, sk))
        assert_same(kem.encaps(pk, coins=coins), (ct, ss))
        assert_same(kem.decaps(sk, ct), ss)


def test_unaligned_and_strided_rows(kem, reference):
    n = min(affordable(kem), 5)
    pk, sk, coins, ct, ss = exchange(reference, n)
    outputs = [misaligned(np.zeros_like(each)) for each in (pk, sk, ct, ss, ss)]
    kem.keygen(coins=misaligned(random_rows(n, kem.keygen_coin_bytes)), out=outputs[:2])
    kem.encaps(misaligned(pk), coins=misaligned(coins), out=outputs[2:4])
    kem.decaps(misaligned(sk), misaligned(ct), out=outputs[4])
    assert_same(tuple(outputs), (pk, sk, ct, ss, ss))
    for output in outputs:
        assert_frame_untouched(output)


def test_one_key_serves_a_batch(kem, reference):
    n = min(affordable(kem), 20)
    pk, sk = reference.keygen(coins=random_rows(1, kem.keygen_coin_bytes).tobytes())
    coins = random_rows(n, kem.encaps_coin_bytes)
    ct, ss = kem.encaps(pk, coins=coins)
    assert_same((ct, ss), reference.encaps([pk] * n, coins=coins))
    assert_same(kem.decaps(sk, ct), reference.decaps([sk] * n, ct))


def flipped(ct, positions):
    damaged = np.repeat(ct, len(positions), axis=0)
    damaged[np.arange(len(positions)), positions] ^= (1 << positions % 8).astype(np.uint8)
    return damaged


@pytest.mark.schemes("ML-KEM-*")
def test_a_flip_in_any_byte_gives_the_rejection_secret(kem):
    _, sk, _, ct, _ = exchange(kem, 1)
    positions = np.arange(kem.ciphertext_bytes)[:: -29 if is_emulated(kem) else 1]
    damaged = flipped(ct, positions)
    for row, secret in zip(damaged, kem.decaps(sk, damaged), strict=True):
        assert secret.tobytes() == hashlib.shake_256(sk[0, -32:].tobytes() + row.data).digest(32)


def test_flips_all_over_a_ciphertext_are_rejected(kem, reference):
    _, sk, _, ct, ss = exchange(reference, 1)
    count = min(affordable(kem), 4 * affordable(reference))
    damaged = flipped(ct, np.linspace(0, kem.ciphertext_bytes - 1, count).astype(int))
    secrets = kem.decaps(sk, damaged)
    assert_same(secrets, reference.decaps(sk, damaged))
    # A flip in the top bit of an X25519 share is the one that TLS's hybrid ignores.
    assert (secrets == ss).all(axis=1).sum() <= (kem.name == "X25519MLKEM768")


def test_fresh_coins_are_never_shared(kem):
    n = min(affordable(kem), 500) // 2
    first, second = kem.keygen(n), kem.keygen(n)
    assert distinct_rows(np.vstack([first.public_key, second.public_key])) == 2 * n
    pk, sk = first.public_key[:1], first.secret_key[:1]
    ct, ss = map(np.vstack, zip(kem.encaps(pk, n), kem.encaps(pk, n), strict=True))
    assert distinct_rows(ss) == 2 * n
    assert_same(kem.decaps(sk, ct), ss)


@pytest.mark.schemes("ML-KEM-512")
def test_no_part_of_any_coins_repeats(kem):
    """An ML-KEM secret key ends in 32 of its coins as they were drawn."""
    sizes = [1, 1, 2, 3, 65, 66] if is_emulated(kem) else [1, 1, 2, 3, 65, 66, 3001]
    words = np.vstack([kem.keygen(n).secret_key[:, -32:] for n in sizes]).reshape(-1, 8)
    assert distinct_rows(words) == len(words)


@pytest.mark.long
@only_if(lambda device: device == DEVICES[-1] and not EMULATED)
@pytest.mark.schemes("ML-KEM-768")
def test_a_million_items(kem, reference):
    n = 1_000_003
    pk, sk = kem.keygen(n)
    ct, ss = kem.encaps(pk)
    assert_same(kem.decaps(sk, ct), ss)
    assert len(np.unique(pk[:, -8:].copy().view(np.uint64))) == n
    assert len(np.unique(ss[:, :8].copy().view(np.uint64))) == n
    sample = np.r_[0:n:997, n - 1]
    assert_same(tensorkem.KEM(kem.name, "cpu:baseline").decaps(sk[sample], ct[sample]), ss[sample])
