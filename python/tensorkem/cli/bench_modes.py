"""The modes of `bench` that choose their own workloads."""

import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..bench.workload import Keys
from ..machine import default_threads, machine_info, processor_name
from ..registry import Scheme
from .common import duration_text, needs_extra, print_json, print_table, rate_text, usage_errors
from .describe import machine_json

T = TypeVar("T")


def _show(
    figures: Sequence[Any], as_json: bool, headings: list[str], rows: Any, **facts: Any
) -> None:
    if as_json:
        results = [figure._asdict() for figure in figures]
        print_json({"machine": machine_json(), **facts, "results": results})
    else:
        print_table(headings, rows)


def _for_each(
    schemes: Sequence[Scheme], devices: Sequence[str], measure: Callable[[Scheme, str], Iterable[T]]
) -> list[T]:
    with usage_errors():
        return [each for pair in itertools.product(schemes, devices) for each in measure(*pair)]


def products(
    devices: Sequence[str],
    degrees: Sequence[int],
    keys: Sequence[Keys] | None,
    batches: Sequence[int | None] | None,
    methods: Sequence[str],
    threads: int | None,
    seconds: float,
    as_json: bool,
) -> None:
    from ..bench.products import Figure, cases_for, measure, measure_ntt

    figures: list[Figure] = []
    for device, batch in itertools.product(devices, batches or [None]):
        for case, reuse in itertools.product(cases_for(degrees), keys or [Keys.DISTINCT, Keys.ONE]):
            with usage_errors():
                figures += measure(case, device, reuse, batch, methods, threads, seconds)
        figures.append(measure_ntt(device, batch, threads, seconds))
    if as_json:
        print_json({"machine": machine_json(), "results": [each.as_json() for each in figures]})
        return
    headings = ["function", "ring", ">n", ">q", "device", "keys", ">batch", "method", ">products"]
    rows = [
        [*f.case, f.device, f.keys, f.batch, f.method, rate_text(f.per_second)] for f in figures
    ]
    print_table(headings, rows)


def search(
    schemes: Sequence[Scheme],
    devices: Sequence[str],
    threads: int | None,
    distances: Sequence[int],
    counts: Sequence[int],
    seconds: float,
    as_json: bool,
) -> None:
    from ..bench.search import measure

    options = threads, distances, counts, seconds
    figures = _for_each(schemes, devices, lambda each, where: measure(each.name, where, *options))
    setting = ["scheme", "device", ">threads", ">distance", ">at once"]
    rows = [
        [
            *(f.scheme, f.device, f.threads or "all", f.distance, f.searches),
            duration_text(f.seconds),
            *map(rate_text, (f.seeds_per_second, f.searches_per_second)),
            f"{f.share_of_hashing_ceiling:.0%}",
        ]
        for f in figures
    ]
    _show(figures, as_json, [*setting, ">call", ">seeds", ">searches", ">of ceiling"], rows)


def hpke(
    schemes: Sequence[Scheme],
    devices: Sequence[str],
    batch: int | None,
    threads: int | None,
    seconds: float,
    as_json: bool,
) -> None:
    from ..bench.hpke import measure

    figures = _for_each(schemes, devices, lambda s, d: measure(s, d, batch, threads, seconds))
    setting = ["scheme", "device", "KDF", "AEAD", ">bytes", "operation", "keys", ">batch"]
    rows = ([*f[:8], rate_text(f.per_second), f"{f.share_of_kem:.2f}x"] for f in figures)
    headings = [*setting, ">rate", ">of the KEM"]
    _show(figures, as_json, headings, rows, threads=threads or default_threads())


def report(
    folder: Path,
    schemes: Sequence[Scheme],
    devices: Sequence[str],
    largest: int | None,
    threads: int | None,
    seconds: float,
) -> None:
    from ..bench.report import gather

    with needs_extra("plots"):
        from ..bench.plots import draw
    folder.mkdir(parents=True, exist_ok=True)
    figures = gather(schemes, devices, largest, threads, seconds)
    hardware = _hardware(devices, threads or default_threads())
    facts = {"machine": machine_json(), "hardware": hardware}
    (path := folder / "report.json").write_text(json.dumps(facts | figures))
    print(path)
    for scheme in schemes:
        print(*draw(figures, scheme.name, hardware, folder), sep="\n")


def _hardware(devices: Sequence[str], threads: int) -> str:
    gpus = [f"{gpu.device}: {gpu.name}" for gpu in machine_info().cards if gpu.device in devices]
    return "; ".join([*gpus, f"cpu: {processor_name()}, {threads} threads"])


def _workers(given: int | None) -> int:
    """The clients need the rest of the cores."""
    return given or max(default_threads() * 5 // 8, 1)


def _show_loads(figures: Sequence[Any], as_json: bool, **facts: Any) -> None:
    setting = ["transport", "operation", ">batch", ">in flight", ">keys"]
    results = [">rate", ">median", ">99%", ">CPU: KEM", ">server", ">client"]
    rows = ([*f[:5], rate_text(f.per_second), *map(duration_text, f[6:])] for f in figures)
    _show(figures, as_json, setting + results, rows, **facts)


def service_hpke(
    scheme: Scheme,
    device: str,
    workers: int | None,
    batch: int,
    ids: int,
    seconds: float,
    as_json: bool,
) -> None:
    with needs_extra("service"):
        from ..harness.service import measure_hpke
    figures = measure_hpke(scheme.name, device, workers := _workers(workers), batch, ids, seconds)
    _show_loads(list(figures), as_json, workers=workers)


def service(
    scheme: Scheme, device: str, workers: int | None, batch: int, seconds: float, as_json: bool
) -> None:
    with needs_extra("service"):
        from ..harness.service import measure
        from ..harness.service_fairness import measure_fairness
    figures = list(measure(scheme.name, device, workers := _workers(workers), batch, seconds))
    fairness = measure_fairness(scheme.name, device, 2.5 * seconds)
    _show_loads(figures, as_json, workers=workers, fairness=[each._asdict() for each in fairness])
    if not as_json:
        print()
        _print_fairness(fairness)


def _print_fairness(figures: Sequence[Any]) -> None:
    ways = (f">{way}" for way in figures[0].p99_seconds_by_way)
    rows = (
        [
            f.bad_caller,
            f"{f.succeeded} of {f.requests}",
            *map(duration_text, (f.p99_seconds, *f.p99_seconds_by_way.values())),
            ", ".join(f"{outcome}: {count}" for outcome, count in f.bad_caller_s_outcomes.items()),
        ]
        for f in figures
    )
    print_table(["another tenant beside", ">succeeded", ">99%", *ways, "the bad caller got"], rows)


def overload(
    scheme: Scheme, device: str, workers: int | None, batch: int, seconds: float, as_json: bool
) -> None:
    with needs_extra("service"):
        from ..harness.service import measure_overload
    workers = _workers(workers)
    figures = list(measure_overload(scheme.name, device, workers, batch, seconds))
    rates = [">capacity", ">offered", ">served"]
    headings = ["transport", "operation", ">batch", *rates, ">99% refused in", "MiB, in turn"]
    rows = (
        [
            *f[:3],
            *map(rate_text, f[3:6]),
            duration_text(f.p99_refusal_seconds),
            " ".join(str(each >> 20) for each in f.resident_bytes),
        ]
        for f in figures
    )
    _show(figures, as_json, headings, rows, workers=workers)


def refresh(scheme: Scheme, device: str, sensors: int, as_json: bool) -> None:
    from ..harness.refresh import measure

    f = measure(scheme.name, device, sensors)
    row = [
        *f[:3],
        duration_text(f.seconds),
        duration_text(f.kem_seconds),
        f"{f.peak_bytes / 2**30:.2f} GiB",
    ]
    _show([f], as_json, ["scheme", "device", ">KEY messages", ">time", ">KEM", ">memory"], [row])


def refresh_through(broker: str, scheme: Scheme, device: str, sensors: int, as_json: bool) -> None:
    with needs_extra("iot"):
        from ..harness.refresh_broker import measure
    with usage_errors():
        figures = [measure(scheme.name, device, sensors, mode, broker) for mode in (1, 2)]
    rows = ([*f[:4], duration_text(f.seconds), duration_text(f.gateway_seconds)] for f in figures)
    headings = ["scheme", "device", ">sensors", ">mode", ">time", ">gateway's CPU"]
    _show(figures, as_json, headings, rows)
