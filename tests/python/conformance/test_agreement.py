"""A GPU against the CPU, on the paths that only some sizes take, and on very many items."""

import numpy as np
import pytest

import tensorkem
from support import assert_same, exchange, is_heavy, random_rows


def assert_agree(kem, reference, n, seed):
    pk, sk, coins, ct, ss = exchange(reference, n, seed)
    assert_same(kem.keygen(coins=random_rows(n, kem.keygen_coin_bytes, seed)), (pk, sk))
    assert_same(kem.encaps(pk, coins=coins), (ct, ss))
    ct[::2, seed % ct.shape[1]] ^= 1
    assert_same(kem.decaps(sk, ct), reference.decaps(sk, ct))


@pytest.mark.schemes("ML-KEM-*")
def test_fused_and_separate_kernels(scheme, gpu, reference):
    """Up to eight items a multiprocessor are one kernel; a warp's share then ends at any entry."""
    edge = 8 * tensorkem.machine_info().cards[0].multiprocessors
    for n in (edge // 8 + 1, edge - 1, edge + 1, 8 * edge + 3):
        assert_agree(tensorkem.KEM(scheme, gpu, threads=1), reference, n, seed=n)


@pytest.mark.schemes("FrodoKEM-640-*", "TensorFro")
def test_one_frodo_key_has_its_matrix_stored(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu)
    pk, _ = reference.keygen(coins=random_rows(1, kem.keygen_coin_bytes).tobytes())
    coins = random_rows(9, kem.encaps_coin_bytes)
    assert_same(kem.encaps(pk, coins=coins), reference.encaps(pk, coins=coins))


@pytest.mark.long
@pytest.mark.real_gpu
def test_many_random_items(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu)
    rounds, n = (40, 250_000) if scheme == "ML-KEM-768" else (1, 100_000)
    if is_heavy(kem) or "Fro" in scheme:
        n = 10_000
    for number in range(rounds):
        assert_agree(kem, reference, n, seed=2 * number)


@pytest.mark.long
@pytest.mark.real_gpu
def test_buffers_past_4_gib(gpu):
    kem, reference = (tensorkem.KEM("ML-KEM-768", device) for device in (gpu, "cpu"))
    n = 2**32 // kem.ciphertext_bytes + 1000
    seeds, coins = random_rows(n, 64), random_rows(n, 32, seed=1)
    pk, sk = kem.keygen(coins=tensorkem.DeviceArray.from_numpy(seeds, gpu))
    ct, ss = kem.encaps(pk, coins=tensorkem.DeviceArray.from_numpy(coins, gpu))
    sample = np.r_[0:n:997, n - 2000 : n]
    expected = reference.encaps(reference.keygen(coins=seeds[sample])[0], coins=coins[sample])[1]
    assert_same(ss.numpy()[sample], expected)
    assert_same(kem.decaps(sk, ct), ss)
