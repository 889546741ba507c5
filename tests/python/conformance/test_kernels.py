"""Runs every kernel on as few items as will select it, for checkers that slow a GPU down.

`scripts/gpu sanitize` runs this under compute-sanitizer.
"""

import itertools
from functools import partial

import numpy as np
import pytest

import tensorkem
from support import assert_same, exchange, is_heavy, random_rows
from tensorkem import DeviceArray, _native, puf, ring


def assert_agree(kem, reference, n):
    _, sk, _, ct, _ = made = exchange(kem, n)
    assert_same(made, exchange(reference, n))
    ct[0, 0] ^= 1
    assert_same(kem.decaps(sk, ct), reference.decaps(sk, ct))


def test_a_small_batch(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu)
    assert_agree(kem, reference, 1 if is_heavy(kem) else 3)


def traced(call):
    _native.trace_start()
    try:
        call()
    finally:
        stages = _native.trace_stop()
    return [name for name, _, _ in stages]


def least_batch(kem, is_large_enough):
    """The first power of two, plus one, at which a trace of encapsulation passes a test."""
    pk = kem.keygen(1).public_key
    sizes = (2**power + 1 for power in range(2, 20))
    placed = (DeviceArray.from_numpy(np.repeat(pk, n, 0), kem.device) for n in sizes)
    return next(len(keys) for keys in placed if is_large_enough(traced(partial(kem.encaps, keys))))


@pytest.mark.schemes("ML-KEM-*", "LightSaber")
def test_a_batch_whose_stages_run_side_by_side(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu, threads=1)
    n = least_batch(kem, lambda names: any(" | " in name for name in names))
    assert_agree(kem, reference, n)
    pk, sk = kem.keygen(2)
    index = np.arange(n) % 2
    ct, ss = kem.encaps(kem.prepare_public(pk), index=index)
    assert_same(kem.decaps(kem.prepare_secret(sk), ct, index=index), ss)


@pytest.mark.schemes("ML-KEM-*")
def test_a_batch_whose_matrix_is_never_stored(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu, threads=1)
    n = least_batch(kem, lambda names: "SampleNTT" not in "".join(names))
    coins = DeviceArray.from_numpy(random_rows(n, 64), gpu)
    pk, sk = kem.keygen(coins=coins)
    ct, ss = kem.encaps(pk)
    assert_same(pk, reference.keygen(coins=coins.numpy()).public_key)
    assert_same(reference.decaps(sk.numpy(), ct.numpy()), ss)
    assert_same(kem.decaps(sk, ct), ss)


@pytest.mark.schemes("ML-KEM-768", "LightSaber")
def test_a_batch_that_fills_the_gpu(scheme, gpu, reference):
    """Its hashes are sliced, and the last warp overlaps its neighbour."""
    kem = tensorkem.KEM(scheme, gpu)
    pk, sk = reference.keygen(300 * tensorkem.machine_info().cards[0].multiprocessors + 1)
    ct, ss = kem.encaps(DeviceArray.from_numpy(pk, gpu))
    assert_same(reference.decaps(sk, ct.numpy()), ss)


@pytest.mark.schemes("ML-KEM-*")
def test_blocks_of_four_items(scheme, gpu, reference):
    n = 3 * tensorkem.machine_info().cards[0].multiprocessors + 3
    assert_agree(tensorkem.KEM(scheme, gpu, threads=1), reference, n)


@pytest.mark.schemes("ML-KEM-768")
def test_a_trace_names_the_steps_of_a_fused_kernel(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu, threads=1)
    pk, _ = reference.keygen(1)
    names = traced(lambda: kem.encaps(pk))
    assert {"H(ek)", "SampleNTT", "G(m || H(ek))", "PRF(r, N)", "K-PKE.Encrypt"} <= set(names)


def test_one_key_that_is_not_prepared(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu)
    pk, sk = reference.keygen(1)
    n = 9 if is_heavy(kem) else 9 * tensorkem.machine_info().cards[0].multiprocessors
    ct, ss = kem.encaps(pk, n)
    assert_same(reference.decaps(sk, ct), ss)
    assert_same(kem.decaps(sk, ct), ss)


def test_one_prepared_key(scheme, gpu, reference):
    kem = tensorkem.KEM(scheme, gpu)
    pk, sk = reference.keygen(1)
    ct, ss = kem.encaps(kem.prepare_public(pk), 9)
    assert_same(reference.decaps(sk, ct), ss)
    assert_same(kem.decaps(kem.prepare_secret(sk), ct), ss)


@pytest.mark.schemes("NTRU-HPS-2048-509", "LAC-192")
def test_rows_at_odd_addresses(scheme, gpu, reference):
    _, sk, _, ct, ss = exchange(reference, 3)
    sk, ct = (DeviceArray.from_numpy(each, gpu)[1:] for each in (sk, ct))
    assert_same(tensorkem.KEM(scheme, gpu).decaps(sk, ct), ss[1:])


@pytest.mark.schemes("*", has_product_methods=True)
def test_a_named_method(scheme, gpu, reference):
    assert_agree(tensorkem.KEM(scheme, gpu, method="tensor-tmvp2"), reference, 2)


@pytest.mark.schemes("LightSaber", "ML-KEM-512")
def test_a_search(scheme, gpu, reference):
    coins = random_rows(1, reference.keygen_coin_bytes)
    key, seed = reference.keygen(coins=coins).public_key.tobytes(), coins[0, -64:-32].tobytes()
    base = bytes([seed[0] ^ 4]) + seed[1:]
    assert puf.search(base, key, scheme, 1, None, True, device=gpu).seed == seed


def numbers(dtype, *shape):
    return random_rows(1, np.prod(shape) * dtype().itemsize).view(dtype).reshape(shape)


def assert_product_agrees(function, gpu, *operands, method="auto", **options):
    named = {} if method == "auto" else {"method": method}
    expected = function(*operands, device="cpu", **options)
    assert_same(function(*operands, device=gpu, **named, **options), expected)


@pytest.mark.parametrize("method", ring.METHODS)
def test_products_of_any_shape(gpu, method):
    for name, q in itertools.product(ring.RINGS, [2048] if "tmvp" in method else [2048, 3329]):
        a, s = numbers(np.uint16, 2, 70), numbers(np.int8, 2, 70)
        assert_product_agrees(ring.multiply, gpu, a, s, ring=name, q=q, method=method)


def test_products_of_fixed_shapes(gpu):
    for n, rows in (256, 1), (256, 2), (256, 3), (256, 4), (512, 1), (768, 1), (1024, 1):
        a, s = numbers(np.uint16, 3, rows, 2, n), numbers(np.int8, 3, 2, n)
        name = "x^n-x^(n/2)+1" if n == 768 else "x^n+1"
        assert_product_agrees(ring.matvec, gpu, a, s, ring=name, q=8192)


def test_products_of_matrices(gpu):
    for left, right, depth in itertools.product(*[[np.int8, np.uint16]] * 2, [143, 144]):
        operands = numbers(left, 5, 9, depth), numbers(right, depth, 72)
        assert_product_agrees(ring.matmul, gpu, *operands, q=3329)
