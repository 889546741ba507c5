"""Products against Python's own integers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorkem
from support import EMULATED, assert_same, exchange, host, only_if
from tensorkem import DeviceArray, ring

MODULI = st.sampled_from([2, 3, 251, 2048, 3329, 8192, 65521, 65535, 65536]) | st.integers(2, 65536)
TYPES = st.sampled_from([np.int8, np.uint16])
SEEDS = st.integers(0, 2**32)


def schoolbook(a, s, name, q):
    n = len(a)
    c = [0] * (2 * n)
    for degree, value in enumerate(np.convolve(a.astype(np.int64), s.astype(np.int64)).tolist()):
        c[degree] = value
    for degree in reversed(range(n, 2 * n)):
        c[degree - n] += c[degree] if name == "x^n-1" else -c[degree]
        if name == "x^n-x^(n/2)+1":
            c[degree - n // 2] += c[degree]
    return np.array([value % q for value in c[:n]], np.int64)


def drawn(seed, dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape, dtype)


def emulated(device):
    return EMULATED and device.startswith("cuda")


def serves(method, device):
    return device.startswith("cuda") or not method.startswith("tensor")


@only_if(serves)
@pytest.mark.parametrize("method", ring.METHODS)
@settings(max_examples=12)
@given(st.data(), st.sampled_from(ring.RINGS), TYPES, SEEDS, st.integers(1, 3), st.booleans())
def test_multiply(device, method, data, name, dtype, seed, batch, shared):
    sizes = st.integers(16, 2048) | st.sampled_from([256, 509, 677, 701, 768, 821])
    n = data.draw(st.integers(16, 200) if emulated(device) else sizes)
    n += n % 2 * (name == "x^n-x^(n/2)+1")
    powers = st.integers(1, 13 if method == "tmvp4" else 16).map(lambda bits: 1 << bits)
    q = data.draw(powers if "tmvp" in method else MODULI)
    a, s = drawn(seed, np.uint16, 1 if shared else batch, n), drawn(seed + 1, dtype, batch, n)
    result = ring.multiply(a, s, ring=name, q=q, method=method, device=device)
    assert result.dtype == np.uint16
    assert_same(result, np.array([schoolbook(a[i % len(a)], s[i], name, q) for i in range(batch)]))


@pytest.mark.parametrize("name", ring.RINGS)
@pytest.mark.parametrize("q", [8192, 65521, 65535, 65536])
def test_extreme_operands_at_the_largest_n(device, name, q):
    for dtype, small in (np.int8, -128), (np.uint16, 65535):
        a = np.repeat(np.array([[65535], [q // 2]], np.uint16), 2048, 1)[
            : 1 if emulated(device) else 2
        ]
        s = np.full(2048, small, dtype)
        expected = np.array([schoolbook(row, s, name, q) for row in a])
        assert_same(ring.multiply(a, s, ring=name, q=q, device=device), expected)


@only_if(lambda device: device.startswith("cpu"))
@pytest.mark.parametrize("q", [1 << 12, 1 << 13, 1 << 15, 1 << 16])
def test_every_way_that_the_cpu_nests_its_splits(device, q):
    """Each q leaves another number of bits for the splits to lose."""
    for n in range(32, 2049, 32):
        a, s = drawn(n, np.uint16, n), drawn(n + 1, np.uint16, n)
        expected = ring.multiply(a, s, ring="x^n+1", q=q, method="schoolbook", device=device)
        assert_same(ring.multiply(a, s, ring="x^n+1", q=q, device=device), expected)


@settings(max_examples=12)
@given(st.sampled_from(ring.RINGS), MODULI, TYPES, SEEDS, *[st.integers(1, 4)] * 2, st.booleans())
def test_matvec_and_inner(device, name, q, dtype, seed, rows, columns, shared):
    n, options = 16 + 2 * (seed % 40), {"ring": name, "q": q, "device": device}
    a, s = drawn(seed, np.uint16, 2, rows, columns, n), drawn(seed + 1, dtype, 2, columns, n)
    if shared:
        a[1] = a[0]
    terms = [
        [[schoolbook(*p, name, q) for p in zip(r, s[i], strict=True)] for r in a[i]] for i in (0, 1)
    ]
    expected = np.sum(terms, axis=2) % q
    assert_same(ring.matvec(a[0] if shared else a, s, **options), expected)
    assert_same(ring.inner(a[:, 0], s, **options), expected[:, 0])


@given(MODULI, TYPES, TYPES, SEEDS, st.tuples(*[st.integers(1, 70)] * 3), st.sampled_from("lrn"))
def test_matmul(device, q, left_type, right_type, seed, sizes, shared):
    rows, depth, columns = sizes
    left = drawn(seed, left_type, *[3] * (shared != "l"), rows, depth)
    right = drawn(seed + 1, right_type, *[3] * (shared != "r"), depth, columns)
    expected = left.astype(np.int64) @ right.astype(np.int64) % q
    assert_same(ring.matmul(left, right, q=q, device=device), expected)


@pytest.mark.parametrize(
    ("name", "n", "rows"),
    [("x^n+1", 256, rows) for rows in (1, 2, 3, 4, 5)]
    + [("x^n+1", 512, 1), ("x^n+1", 1024, 1), ("x^n-x^(n/2)+1", 768, 1)],
)
def test_shapes_with_kernels_of_their_own(device, name, n, rows):
    a, s = drawn(n, np.uint16, rows, 2, n), drawn(rows, np.int8, 2, n)
    terms = [[schoolbook(*pair, name, 8192) for pair in zip(row, s, strict=True)] for row in a]
    assert_same(ring.matvec(a, s, ring=name, q=8192, device=device), np.sum(terms, axis=1) % 8192)


@pytest.mark.parametrize("left_type", [np.int8, np.uint16])
@pytest.mark.parametrize("right_type", [np.int8, np.uint16])
@pytest.mark.parametrize("depth", [136, 144, 176])
def test_matmul_in_whole_vectors_over_several_tiles(device, left_type, right_type, depth):
    left, right = drawn(0, left_type, 33, 8, depth), drawn(1, right_type, depth, 72)
    expected = left.astype(np.int64) @ right.astype(np.int64) % 32768
    assert_same(ring.matmul(left, right, q=32768, device=device), expected)


@pytest.mark.parametrize("q", [65521, 65536])
@pytest.mark.parametrize(("depth", "columns"), [(70_000, 1), (3, 1100)])
def test_matmul_with_extreme_operands(device, q, depth, columns):
    right = np.full((depth, columns), 65535, np.uint16)
    for left in np.full((1, depth), -128, np.int8), np.full((1, depth), 65535, np.uint16):
        expected = np.full((1, columns), depth * int(left[0, 0]) * 65535 % q)
        assert_same(ring.matmul(left, right, q=q, device=device), expected)


def test_shapes_and_layouts(device):
    options = {"ring": "x^n-1", "q": 251, "device": device}
    a, s = drawn(0, np.uint16, 2, 3, 34), drawn(1, np.int8, 2, 3, 34)
    whole = ring.multiply(a[..., ::2].copy(), s[..., 1:18].copy(), **options)
    assert whole.shape == (2, 3, 17)
    out = np.empty_like(whole)
    assert ring.multiply(a[..., ::2], s[..., 1:18], out=out, **options) is out
    assert_same(out, whole)
    assert_same(ring.multiply(a[::-1, 0, ::2], s[::-1, 0, 1:18], **options), whole[::-1, 0])
    assert_same(ring.multiply(a[1, 2, ::2], s[1, 2, 1:18], **options), whole[1, 2])
    assert ring.multiply(a[0, 0], s[0, :0], **options).shape == (0, 34)


def test_cuda_arrays_stay_on_the_gpu(gpu):
    a, s = drawn(0, np.uint16, 3, 2, 2, 20), drawn(1, np.int8, 3, 2, 20)
    result = ring.matvec(*map(DeviceArray.from_numpy, (a, s)), ring="x^n+1", q=3329)
    assert isinstance(result, DeviceArray)
    assert_same(host(result), ring.matvec(a, s, ring="x^n+1", q=3329, device="cpu"))


@only_if(serves)
@pytest.mark.schemes("Saber", "Florete")
@pytest.mark.parametrize("method", ring.METHODS[1:])
def test_a_schemes_results_do_not_depend_on_the_method(scheme, device, reference, method):
    kem = tensorkem.KEM(scheme, device, method=method)
    _, sk, _, ct, ss = made = exchange(kem, 2)
    assert_same(made, exchange(reference, 2))
    assert_same(kem.decaps(sk, ct), ss)


A, S = np.zeros((2, 32), np.uint16), np.zeros((2, 32), np.int8)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": A.astype(np.int16)}, TypeError, "a: expected uint16 or int8, got ndarray of int16"),
        ({"a": S}, TypeError, "a: expected uint16, got"),
        ({"a": A.astype(">u2")}, TypeError, "a: expected uint16"),
        ({"s": [0] * 32}, TypeError, "s: expected an array, got list"),
        ({"s": S[:, :31]}, ValueError, r"s: expected items of shape \(32,\), got \(31,\)"),
        ({"s": np.zeros((3, 32), np.int8)}, ValueError, r"got \(2,\) and \(3,\)"),
        ({"a": A[:, :15], "s": S[:, :15]}, ValueError, "n: expected 16 to 2048, got 15"),
        ({"a": A[:, :17], "s": S[:, :17], "ring": ring.RINGS[2]}, ValueError, "an even n, got 17"),
        ({"q": 65537}, ValueError, "q: expected 2 to 65536, got 65537"),
        ({"q": 2**32 + 256}, ValueError, "q: expected 2 to 65536"),
        ({"q": 8.0}, TypeError, "q: expected an integer"),
        ({"ring": "x^n+2"}, ValueError, "unknown ring 'x\\^n\\+2'; expected one of"),
        ({"method": "fft"}, ValueError, "unknown method 'fft'; expected one of"),
        ({"method": "tmvp2", "q": 3329}, ValueError, "tmvp2 needs q to be a power of two"),
        ({"method": "tmvp4", "q": 16384}, ValueError, "up to 8192, got 16384"),
        ({"method": "tensor"}, ValueError, "needs tensor cores"),
        ({"out": A}, ValueError, "overlap"),
        ({"out": A[0].copy()}, ValueError, r"out: expected an array with shape \(2, 32\)"),
        ({"out": np.zeros((32, 2), np.uint16).T}, ValueError, "out: expected a contiguous array"),
        ({"out": S.copy()}, TypeError, "out: expected uint16"),
    ],
)
def test_a_bad_argument_is_named(change, error, message):
    with pytest.raises(error, match=message):
        ring.multiply(**{"a": A, "s": S, "ring": "x^n+1", "q": 256, "device": "cpu"} | change)


def test_limits_of_matrices():
    with pytest.raises(ValueError, match="with 32 rows, got 2"):
        ring.matmul(A, S, q=7)
    with pytest.raises(ValueError, match="result: at most 4194304 numbers"):
        ring.matmul(np.zeros((2049, 1), np.int8), np.zeros((1, 2048), np.int8), q=7)
    with pytest.raises(ValueError, match="an axis of length 0"):
        ring.matmul(A[:, :0], S[:0], q=7)
