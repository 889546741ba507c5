"""Times exhaustive seed searches, each of which must find the seed that was planted in it."""

import itertools
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from .. import KEM, _native
from ..puf import ball_size, search_many
from .timing import WrongResultError, median_seconds

_PERMUTATIONS_A_SEED = {"LightSaber": 4, "Saber": 5, "FireSaber": 5}  # ML-KEM needs one.
_LONG_SECONDS = 2  # Such a search is timed once.


class Figure(NamedTuple):
    scheme: str
    device: str
    threads: int | None
    distance: int
    searches: int
    seconds: float
    seeds_per_second: float
    searches_per_second: float
    share_of_hashing_ceiling: float


def _seconds(kem: KEM, threads: int | None, distance: int, count: int, seconds: float) -> float:
    coins = np.random.default_rng(0).integers(0, 256, (count, kem.keygen_coin_bytes), np.uint8)
    keys, seeds = kem.keygen(coins=coins).public_key, coins[:, -64:-32]
    bases = seeds.copy()
    bases[:, 32 - distance :] ^= 0x80
    expected = [(seed.tobytes(), ball_size(distance)) for seed in seeds]

    def call() -> None:
        results = search_many(
            bases,
            keys,
            scheme=kem.name,
            max_distance=distance,
            time_limit=None,
            exhaustive=True,
            device=kem.device,
            threads=threads,
        )
        if [(result.seed, result.candidates) for result in results] != expected:
            raise WrongResultError(f"a search for {kem.name} missed its seed")

    start = perf_counter()
    call()
    first = perf_counter() - start
    return first if first > _LONG_SECONDS else median_seconds(call, lambda: None, seconds)


def measure(
    scheme: str,
    device: str,
    threads: int | None,
    distances: Sequence[int],
    counts: Sequence[int] = (),
    seconds: float = 0,
) -> Iterator[Figure]:
    """So many searches at once, by default one, to each distance, by default 2. With neither: a
    small search, many small ones and a large one.

    The CPU is timed with one thread and with all, unless `threads` says how many.
    """
    on_gpu = device.startswith("cuda")
    cases = [(2, 1), (2, 4096), (4, 1)] if on_gpu else [(2, 1), (2, 16), (3, 1)]
    if distances or counts:
        cases = list(itertools.product(distances or [2], counts or [1]))
    for workers in [threads] if threads or on_gpu else [1, None]:
        kem = KEM(scheme, device, workers)
        hashing = _native.measure_hashing(kem._handle) / _PERMUTATIONS_A_SEED.get(scheme, 1)
        for distance, count in cases:
            taken = _seconds(kem, workers, distance, count, seconds)
            seeds = count * ball_size(distance) / taken
            rates = seeds, count / taken, seeds / hashing
            yield Figure(scheme, device, workers, distance, count, taken, *rates)
