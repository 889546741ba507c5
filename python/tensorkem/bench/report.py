"""The measurements of `bench --report`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import KEM, DeviceArray, Scheme, _native
from .timing import Trial, WrongResultError, median_seconds, time_trials
from .trials import own_trial
from .workload import Keys, Memory, Operation, Workload, default_batch, default_memory

OPERATIONS = (Operation.KEYGEN, Operation.ENCAPS, Operation.DECAPS)
_TRACED_CALLS = 3

Row = dict[str, Any]


def _powers_of_four(limit: int) -> list[int]:
    return [4**i for i in range(20) if 4**i <= limit]


def _stages(work: Workload) -> list[Row]:
    """A trace follows only the calling thread."""
    trial = own_trial(work._replace(threads=1))
    trial.call()
    trial.wait()
    _native.trace_start()
    try:
        for _ in range(_TRACED_CALLS):
            trial.call()
        trial.wait()
    finally:
        stages = _native.trace_stop()
    total = sum(seconds for _, seconds, _ in stages)
    return [{"name": name, "share": taken / total, "permutations": n} for name, taken, n in stages]


def _by_batch(work: Workload, hashing: float, seconds: float) -> Iterator[Row]:
    """Calls are waited for, so each figure is a latency too."""
    permutations = sum(stage["permutations"] for stage in _stages(work))
    for batch in _powers_of_four(work.batch):
        (result,) = time_trials([own_trial(work._replace(batch=batch, queued=False))], seconds)
        share = result.per_second * permutations / hashing
        yield result.as_json() | {"share_of_hashing_ceiling": share if permutations else None}


def _by_uses(work: Workload, seconds: float) -> Iterator[Row]:
    """Encapsulation to a table, whose preparation is timed too."""
    kem = KEM(work.scheme, work.device, work.threads)

    def place(array: Any) -> Any:
        return DeviceArray.from_numpy(array, work.device) if work.memory == Memory.DEVICE else array

    widths = kem.ciphertext_bytes, kem.shared_secret_bytes
    out = [place(np.zeros((work.batch, width), np.uint8)) for width in widths]

    def call(keys: Any, index: Any) -> None:
        with kem.prepare_public(keys) as table:
            kem.encaps(table, index=index, out=out)

    for uses in _powers_of_four(work.batch):
        pk, sk = kem.keygen(work.batch // uses)
        index = np.random.default_rng(0).permutation(work.batch) % len(pk)
        taken = median_seconds(partial(call, place(pk), place(index)), lambda: None, seconds)
        ct, ss = (each[:64].numpy() if isinstance(each, DeviceArray) else each[:64] for each in out)
        if not np.array_equal(KEM(work.scheme, "cpu").decaps(sk[index[:64]], ct), ss):
            raise WrongResultError(f"a table of {work.scheme} keys gave a wrong result")
        place_of = {"scheme": work.scheme, "device": work.device, "batch": work.batch}
        yield place_of | {"uses": uses, "per_second": work.batch / taken}


def _by_choice(work: Workload, devices: Sequence[str], seconds: float) -> Iterator[Row]:
    """ "auto" in turns with the devices that it chooses from, on ordinary NumPy arrays."""
    kems = [KEM(work.scheme, device, work.threads) for device in (*devices, "auto")]
    pk, sk = kems[0].keygen(work.batch)
    outputs = [kem.encaps(pk) for kem in kems]

    def trial(kem: KEM, out: Any, batch: int) -> Trial:
        ct, ss = (array[:batch] for array in out)
        ct.fill(0)

        def check() -> bool:
            return np.array_equal(kems[0].decaps(sk[:batch], ct), ss)

        call = partial(kem.encaps, pk[:batch], out=(ct, ss))
        return Trial(work._replace(device=kem.device, batch=batch), "tensorkem", call, check)

    for batch in _powers_of_four(work.batch):
        trials = [trial(*each, batch) for each in zip(kems, outputs, strict=True)]
        results = time_trials(trials, seconds)
        best = max(result.per_second for result in results[:-1])
        yield from (r.as_json() | {"share_of_best": r.per_second / best} for r in results)


def gather(
    schemes: Sequence[Scheme],
    devices: Sequence[str],
    largest: int | None,
    threads: int | None,
    seconds: float,
) -> dict[str, list[Row]]:
    report: dict[str, list[Row]] = {
        part: [] for part in ("hashing", "batches", "uses", "stages", "choice")
    }
    for device in devices:
        hashing = _native.measure_hashing(KEM(schemes[0], device, threads)._handle)
        report["hashing"].append({"device": device, "permutations_per_second": hashing})
        near = default_memory(device)
        for scheme in schemes:
            batch = largest or default_batch(scheme, device)
            work = Workload(scheme.name, device, Operation.ENCAPS, batch, near, threads=threads)
            for operation in OPERATIONS:
                each = work._replace(operation=operation)
                variants = [each]
                if operation != Operation.KEYGEN:
                    variants.append(each._replace(keys=Keys.ONE))
                if near == Memory.DEVICE:
                    variants.append(each._replace(memory=Memory.PINNED))
                for variant in variants:
                    report["batches"] += _by_batch(variant, hashing, seconds)
                place = {"scheme": scheme.name, "device": device, "operation": operation}
                report["stages"].append(place | {"batch": batch, "stages": _stages(each)})
            report["uses"] += _by_uses(work, seconds)
    for scheme in schemes if len(devices) > 1 else []:
        batch = largest or 4 * max(default_batch(scheme, device) for device in devices)
        work = Workload(
            scheme.name, "auto", Operation.ENCAPS, batch, Memory.PAGEABLE, threads=threads
        )
        report["choice"] += _by_choice(work, devices, seconds)
    return report
