"""What the tests share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorkem

ROOT = Path(__file__).parents[2]
_MACHINE = tensorkem.machine_info()
DEVICES = _MACHINE.devices
GPUS = [device for device in DEVICES if device.startswith("cuda")]
EMULATED = any(gpu.name == "SIMT emulator" for gpu in _MACHINE.cards)


def missing(what):
    """Skips the test, which in CI is a failure."""
    pytest.skip(f"needs {what}")


def only_if(condition):
    """Leaves out the cases that cannot apply. See conftest.py."""
    return pytest.mark.only_if(condition=condition)


def is_emulated(kem):
    return EMULATED and kem.device.startswith("cuda")


def on_real_gpu(kem):
    return kem.device.startswith("cuda") and not EMULATED


def is_heavy(kem):
    """The matrix schemes, whose items cost hundreds of times ML-KEM's."""
    return kem.public_key_bytes > 4096


def affordable(kem):
    """About how many items a test can put through this scheme on this device in a second."""
    if on_real_gpu(kem):
        return 250 if is_heavy(kem) else 5000  # Within the limit of an eFrodoKEM key.
    if is_emulated(kem):
        return 2 if is_heavy(kem) else 10
    return 10 if is_heavy(kem) else 100


def random_rows(rows, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (rows, width), np.uint8)


def exchange(kem, n, seed=0):
    """Seeded keys, coins, ciphertexts and secrets."""
    pk, sk = kem.keygen(coins=random_rows(n, kem.keygen_coin_bytes, seed))
    coins = random_rows(n, kem.encaps_coin_bytes, seed + 1)
    return pk, sk, coins, *kem.encaps(pk, coins=coins)


def host(array):
    return array.numpy() if isinstance(array, tensorkem.DeviceArray) else array


def assert_same(actual, expected):
    """Exact equality of arrays, or of tuples of them. A failure names the rows that differ."""
    if isinstance(actual, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
        return
    actual, expected = host(actual), host(expected)
    assert actual.shape == expected.shape
    if not np.array_equal(actual, expected):
        rows = np.unique(np.nonzero(actual != expected)[0])
        raise AssertionError(f"{len(rows)} of {len(actual)} rows differ: {rows[:10]}")


def distinct_rows(array):
    return len({row.tobytes() for row in array})


def with_coefficient_q(pk, rows, position=0):
    """ML-KEM public keys, of which some hold 3329: the least value that is not reduced."""
    pk = pk.copy()
    at, shift = position // 2 * 3 + position % 2, 4 * (position % 2)
    for row in rows:
        word = int.from_bytes(pk[row, at : at + 2], "little") & ~(0xFFF << shift) | 3329 << shift
        pk[row, at : at + 2] = list(word.to_bytes(2, "little"))
    return pk


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_cli(*arguments, status=0, text=True, **options):
    command = [sys.executable, "-m", "tensorkem", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=text, timeout=300, **options)
    assert done.returncode == status, done.stderr
    if status:
        assert len(done.stderr.splitlines()) == 1, done.stderr
    return done


def is_slow(scheme, device):
    """A matrix scheme in the emulator."""
    return EMULATED and device.startswith("cuda") and is_heavy(tensorkem.scheme(scheme))
