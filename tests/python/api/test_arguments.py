import array
import ctypes
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorkem
from support import GPUS, assert_same, exchange, only_if, run_python

KEM = tensorkem.KEM("ML-KEM-768", "cpu")
PK, SK, COINS, CT, SS = exchange(KEM, 6)


def test_results_are_of_the_kind_of_the_inputs():
    pk, sk = KEM.keygen()
    made = KEM.encaps(pk)
    assert {type(each) for each in (pk, sk, made.ciphertext, made.shared_secret)} == {bytes}
    assert KEM.decaps(bytearray(sk), memoryview(made.ciphertext)) == made.shared_secret
    assert_same(KEM.decaps(SK[2], CT[2]), SS[2])
    assert_same(KEM.decaps([bytes(row) for row in SK], tuple(CT)), SS)
    assert KEM.encaps([]).shared_secret.shape == (0, 32)
    assert KEM.keygen(np.int8(1)).public_key.shape == (1, 1184)


def test_any_buffer_of_bytes_is_read():
    for key in (array.array("B", SK[0]), (ctypes.c_ubyte * 2400)(*SK[0])):
        assert_same(KEM.decaps(key, CT[:1]), SS[:1])


@given(step=st.sampled_from([-3, -1, 1, 2]), start=st.integers(0, 5), fortran=st.booleans())
def test_any_layout_is_read(step, start, fortran):
    rows = slice(start, None, step)
    sk = np.asfortranarray(SK) if fortran else SK
    assert_same(KEM.decaps(sk[rows], np.repeat(CT, 2, axis=1)[rows, ::2]), SS[rows])


def test_a_broadcast_array_is_read():
    made = KEM.encaps(np.broadcast_to(PK[0], PK.shape), coins=COINS)
    assert_same(made, KEM.encaps(PK[0], coins=COINS))


def test_out_is_filled_and_returned():
    out = np.zeros_like(CT), np.zeros_like(SS)
    made = KEM.encaps(PK, coins=COINS, out=out)
    assert made.ciphertext is out[0]
    assert made.shared_secret is out[1]
    assert_same(out, (CT, SS))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: KEM.encaps(bytes(1183)), ValueError, "expected 1184 bytes, got 1183"),
        (lambda: KEM.encaps(SK), ValueError, "1184 bytes in each row, got 2400"),
        (lambda: KEM.encaps(PK[None]), ValueError, r"shape \(n, 1184\), got .*\(1, 6, 1184\)"),
        (lambda: KEM.encaps(PK.astype(np.int8)), TypeError, "uint8, got ndarray of int8"),
        (lambda: KEM.encaps(PK.astype(object)), TypeError, "uint8"),
        (lambda: KEM.encaps("00" * 1184), TypeError, "got str"),
        (lambda: KEM.encaps(None), TypeError, "got NoneType"),
        (lambda: KEM.encaps([bytes(1184), bytes(3)]), ValueError, r"\[1\]: expected 1184 bytes"),
        (lambda: KEM.encaps([bytes(1184), "x"]), TypeError, r"\[1\]: expected bytes, got str"),
        (lambda: KEM.encaps(PK, coins=bytes(32)), ValueError, "coins: expected 6 items.*got 1"),
        (lambda: KEM.encaps(PK[0], 6, coins=COINS[:1]), ValueError, "coins: expected 6"),
        (lambda: KEM.encaps(PK, 5), ValueError, "expected 5 items, to match n, got 6"),
        (lambda: KEM.decaps(SK, CT[0]), ValueError, "expected 1 item.*got 6"),
        (lambda: KEM.keygen(-1), ValueError, "n: .*got -1"),
        (lambda: KEM.keygen(2.0), TypeError, "n: expected an integer, got float"),
        (lambda: KEM.keygen(True), TypeError, "n: expected an integer, got bool"),
        (lambda: KEM.keygen(2, out=PK.copy()), TypeError, "out: expected a pair"),
        (lambda: KEM.decaps(SK, CT, out=SS[:5].copy()), ValueError, "out: expected 6 items"),
        (lambda: KEM.decaps(SK[0], CT[0], out=bytes(32)), ValueError, "read-only"),
        (lambda: KEM.decaps(SK, CT, out=SS.copy()[::-1]), ValueError, "ascending"),
        (lambda: KEM.decaps(SK, CT, out=CT[:, :32]), ValueError, "overlap"),
        (lambda: KEM.encaps(PK, status=np.zeros(6, int)), TypeError, "status: expected uint8"),
        (lambda: KEM.encaps(PK, status=bytearray(5)), ValueError, "status: expected 6"),
        (lambda: KEM.encaps(PK, index=[0]), TypeError, "prepared keys"),
        (lambda: KEM.encaps(KEM.prepare_secret(SK)), TypeError, "public keys, got .*secret"),
        (lambda: KEM.encaps(KEM.prepare_public(PK), 4), ValueError, "without index="),
        (lambda: KEM.encaps(KEM.prepare_public(PK), index=[0.5]), TypeError, "integers"),
        (lambda: KEM.encaps(KEM.prepare_public(PK), index=PK[0] > 9), TypeError, "integers"),
        (lambda: KEM.prepare_public(PK).replace(0, PK), ValueError, "expected 6 rows"),
        (lambda: tensorkem.KEM("ML-KEM-786"), ValueError, "ML-KEM-768"),
        (lambda: tensorkem.KEM(768), TypeError, "got int"),
        (lambda: tensorkem.KEM(device="gpu0"), ValueError, "gpu0"),
        (lambda: tensorkem.KEM(device=[]), TypeError, "device"),
        (lambda: tensorkem.KEM(threads=-1), ValueError, "threads"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_table_serves_only_its_scheme_and_only_while_open():
    with KEM.prepare_public(PK) as table, pytest.raises(TypeError, match="ML-KEM-512"):
        tensorkem.KEM("ML-KEM-512", "cpu").encaps(table)
    with pytest.raises(ValueError, match="closed"):
        KEM.encaps(table)


def test_names_ignore_case_and_separators():
    assert tensorkem.KEM("mlkem_768").name == "ML-KEM-768"


def test_secrets_stay_out_of_reprs():
    pair, made = KEM.keygen(), KEM.encaps(bytes(PK[0]))
    assert repr(pair.secret_key[:8])[2:-1] not in repr(pair)
    assert repr(made.shared_secret) not in repr(made)


def test_a_kem_and_its_errors_can_be_pickled():
    assert_same(pickle.loads(pickle.dumps(KEM)).decaps(SK, CT), SS)
    error = pickle.loads(pickle.dumps(tensorkem.InvalidKeyError("bad", [3], b"result")))
    assert (str(error), error.indices, error.result) == ("bad", [3], b"result")


def test_research_schemes_warn(scheme, recwarn):
    opened = tensorkem.KEM(scheme, "cpu")
    expected = [tensorkem.ResearchSchemeWarning] * (opened.scheme.status == "research")
    assert [warning.category for warning in recwarn] == expected


@only_if(not GPUS)
def test_a_missing_gpu_is_an_error():
    for call in (lambda: tensorkem.KEM(device="cuda"), lambda: tensorkem.pinned_empty(4)):
        with pytest.raises(tensorkem.DeviceError, match="CUDA"):
            call()


def test_importing_the_package_leaves_numpy_for_later():
    assert run_python("import sys, tensorkem.cli; print('numpy' in sys.modules)") == "False\n"


def test_a_pickled_cpu_is_the_receivers_best(monkeypatch):
    pickled = pickle.dumps(KEM).hex()
    monkeypatch.setenv("TENSORKEM_CPU", "baseline")
    code = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])).device)"
    assert run_python(code, pickled) == "cpu:baseline\n"


class Exported:
    """An array of some other library. Before version 1, DLPack cannot say "read-only"."""

    def __init__(self, array, versioned):
        self.array, self.versioned = array, versioned
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options if self.versioned else {})


@only_if(np.lib.NumpyVersion(np.__version__) >= "2.1.0")  # The first with DLPack 1.
def test_only_a_dlpack_array_that_is_known_to_be_writable_is_written():
    frozen, unmarked, writable = (np.zeros_like(SS) for _ in range(3))
    frozen.flags.writeable = False
    for out in Exported(frozen, True), Exported(unmarked, False):
        with pytest.raises(ValueError, match="read-only"):
            KEM.decaps(SK, CT, out=out)
        assert not out.array.any()
    KEM.decaps(Exported(SK, False), Exported(CT, True), out=Exported(writable, True))
    assert_same(writable, SS)
