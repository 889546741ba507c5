"""Looks for secrets in the time of a call: two classes of input in random order, and Welch's t."""

import gc
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import KEM, DeviceArray, _native
from ..hazmat import PKE

THRESHOLD = 4.5
"""Chance alone passes this |t| about once in 150,000 tests."""
_VARIANTS = 16
_ROUND = 50
_FEWEST_SAMPLES = 200
_KEPT = 0.9  # The slowest calls were interrupted, and would only drown a difference.

Mask = NDArray[np.uint8]


class Finding(NamedTuple):
    test: str
    calls: int
    t: float
    call_seconds: float
    detectable_seconds: float
    """The least difference between the classes' calls that would have passed the threshold."""

    @property
    def leaks(self) -> bool:
        return abs(self.t) > THRESHOLD


def compare(
    test: str, load: Callable[[Mask, int], object], call: Callable[[], object], seconds: float
) -> Finding:
    """`load(mask, variant)` sets the inputs up, and only `call` is timed.

    The class is the mask's one byte, 0 or 255, and stays in an array. Python branches on an
    integer's value, and what that leaves in the processor shifts the next call by nanoseconds.
    """
    random, deadline = np.random.default_rng(), time.monotonic() + seconds
    taken: list[int] = []
    masks: list[Mask] = []
    gc.disable()
    try:
        while len(taken) < _FEWEST_SAMPLES or time.monotonic() < deadline:
            masks.append(255 * random.integers(0, 2, (_ROUND, 1), np.uint8))
            variants = random.integers(0, _VARIANTS, _ROUND).tolist()
            for mask, variant in zip(masks[-1], variants, strict=True):
                load(mask, variant)
                start = time.perf_counter_ns()
                call()
                taken.append(time.perf_counter_ns() - start)
    finally:
        gc.enable()
    warm = len(taken) // 10
    times, groups = np.array(taken[warm:]), np.ravel(masks)[warm:]
    kept = times <= np.quantile(times, _KEPT)
    first, second = (times[kept & (groups == group)] * 1e-9 for group in (0, 255))
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    t = (first.mean() - second.mean()) / error
    return Finding(test, len(times), float(t), float(np.median(times)) * 1e-9, THRESHOLD * error)


def examine(scheme: str, device: str, batch: int, seconds: float) -> Iterator[Finding]:
    """Public keys stay fixed, since sampling a public matrix may rightly take more or less time."""
    kem = KEM(scheme, device, threads=1)
    on_gpu = kem.device.startswith("cuda")

    def place(array: Any) -> Any:
        return DeviceArray.from_numpy(array, kem.device) if on_gpu else array

    def run(test: str, first: Any, second: Any, operation: Callable[[Any], Any]) -> Finding:
        """Both classes are read, and pass through one buffer, so only their values differ."""
        inputs = np.stack([first, second], 1).reshape(_VARIANTS, batch, 2, -1)
        buffer = place(inputs[0, :, 0].copy())
        view = buffer.view(False) if on_gpu else _native.view_buffer(buffer, False)

        def load(mask: Mask, variant: int) -> None:
            chosen = inputs[variant, :, 0] & ~mask | inputs[variant, :, 1] & mask
            _native.copy(view, _native.view_buffer(chosen, False), 0)

        return compare(test, load, lambda: operation(buffer), seconds)

    def rows(width: int) -> Any:
        return place(np.zeros((batch, width), np.uint8))

    random, count = np.random.default_rng(), _VARIANTS * batch
    pk, sk = kem.keygen(1)
    public, secret = kem.prepare_public(pk), kem.prepare_secret(sk)
    status = np.zeros(batch, np.uint8)
    out = rows(kem.ciphertext_bytes), rows(kem.shared_secret_bytes)

    valid, damaged = (
        np.concatenate([kem.encaps(pk, batch).ciphertext for _ in range(_VARIANTS)]) for _ in "ab"
    )
    damaged[np.arange(count), random.integers(0, damaged.shape[1], count)] ^= 1
    yield run(
        "decaps: valid or damaged ciphertexts",
        valid,
        damaged,
        lambda ct: kem.decaps(secret, ct, out=out[1], status=status),
    )
    coins = random.integers(0, 256, (count, kem.encaps_coin_bytes), np.uint8)
    yield run(
        "encaps: fixed or random coins",
        np.repeat(coins[:1], count, 0),
        coins,
        lambda given: kem.encaps(public, coins=given, out=out, status=status),
    )
    if kem.scheme.has_encryption_layer:
        pke = PKE(scheme, device, threads=1)
        pk, sk = pke.keygen(count)
        ct = place(pke.encrypt(pk[:1], pke.random_messages(batch)))
        messages = rows(pke.message_bytes)
        yield run(
            "decrypt: fixed or random secret keys",
            np.repeat(sk[1:2], count, 0),
            sk[np.maximum(np.arange(count), 1)],
            lambda keys: pke.decrypt(keys, ct, out=messages, status=status),
        )
