"""`bench`."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from .. import ResearchSchemeWarning, machine_info
from .._suites import hpke_obstacle
from ..bench.workload import (
    KEM_OPERATIONS,
    TABLE_ROWS,
    Keys,
    Memory,
    Operation,
    Result,
    Workload,
    default_batch,
    default_memory,
)
from . import bench_modes
from .bench_choices import check_options, possible, possible_workloads, search_obstacle
from .common import (
    AsJson,
    duration_text,
    examples,
    find_schemes,
    means_all,
    print_json,
    print_table,
    rate_text,
    usage_errors,
)
from .describe import machine_json

_SERVICE_BATCH = 3072

EXAMPLES = examples(
    "tensorkem bench ML-KEM-768",
    "tensorkem bench ML-KEM-768 --device cuda --batch 512 --batch 262144 --json",
    "tensorkem bench ML-KEM-768 --device cuda --keys one --keys table --memory pinned",
    "tensorkem bench ML-KEM-768 --device cuda --batch 1 --memory pageable",
    "tensorkem bench ML-KEM-768 --device cpu:avx2 --peer ./libmlkem768.so",
    "tensorkem bench ML-KEM-768 --report report/",
    "tensorkem bench Saber --method auto --method tmvp2 --op encaps --op encrypt",
    "tensorkem bench --products --n 256 --batch 512 --batch 65536",
    "tensorkem bench --search --device cuda --distance 5",
    "tensorkem bench --service --hpke --device cuda",
)


def _comparison(peer: Result, on_cpu: bool) -> str:
    assert peer.our_lead is not None
    lead, theirs = f"{peer.our_lead:.2f}x {peer.implementation}", rate_text(peer.per_second)
    ours = rate_text(peer.our_lead * peer.per_second)
    return f"{lead} ({theirs}; our one thread {ours})" if on_cpu else f"{lead} ({theirs})"


def _rows(groups: Sequence[Sequence[Result]]) -> Iterator[list[object]]:
    for ours, *peers in groups:
        work = ours.workload
        against = [_comparison(peer, work.device.startswith("cpu")) for peer in peers]
        name = work.scheme if work.method == "auto" else f"{work.scheme} ({work.method})"
        setting = [name, work.device, work.operation, work.keys, work.memory, work.batch]
        yield [
            *setting,
            rate_text(ours.per_second),
            duration_text(ours.seconds),
            ", ".join(against),
        ]


def _best_device() -> str:
    return next((name for name in machine_info().devices if name.startswith("cuda")), "cpu")


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="Schemes, or 'all'; by default ML-KEM-768, or LightSaber with --search.",
        ),
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Such as cpu:avx2 or cuda; by default a GPU if there is one, else the CPU.",
        ),
    ] = None,
    batch: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Items a call; by default 262,144 on a GPU and 4096 on the CPU, fewer if they "
            "are large, and 3072 with --service. With --search: searches at once.",
        ),
    ] = None,
    operation: Annotated[
        list[Operation] | None,
        typer.Option(
            "--op", metavar="NAME", help=f"{', '.join(Operation)}; by default the first three."
        ),
    ] = None,
    keys: Annotated[
        list[Keys] | None,
        typer.Option(
            metavar="KIND",
            help="distinct (the default): a key for each item; one: a prepared key; "
            "table: many, with a random index; unprepared: one packed key.",
        ),
    ] = None,
    memory: Annotated[
        list[Memory] | None,
        typer.Option(
            metavar="KIND",
            help="Where the batches lie: device (the default on one GPU), pinned or pageable.",
        ),
    ] = None,
    table_rows: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help=f"Keys in the table, or ids with --service --hpke; by default {TABLE_ROWS:,}.",
        ),
    ] = None,
    queue: Annotated[
        bool, typer.Option(help="Queue calls on device memory, or wait for each.")
    ] = True,
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Host threads; by default all, or 1 beside --peer."),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            "--seconds",
            metavar="S",
            min=0,
            help="Seconds for each figure; by default 0.3, or 2 with --service and 0.05 with "
            "--report.",
        ),
    ] = None,
    peer: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIB.so[:PREFIX]",
            help="A library with keypair, enc and dec after a prefix; by default crypto_kem_.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="How Saber and Scabbard make products, such as dot or tmvp2; by default auto, "
            "or each with --products.",
        ),
    ] = None,
    products: Annotated[
        bool, typer.Option("--products", help="Compare the methods on bare products.")
    ] = False,
    n: Annotated[
        list[int] | None,
        typer.Option(
            "--n",
            metavar="DEGREE",
            min=16,
            max=2048,
            help="With --products: the ring's n; by default the schemes' own.",
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Sweep the batch size; write JSON and plots.")
    ] = None,
    service: Annotated[
        bool, typer.Option("--service", help="Load a server of its own, over TLS on loopback.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="With --service: workers, and as many clients; by default 5/8 of the cores.",
        ),
    ] = None,
    overload: Annotated[
        bool, typer.Option("--overload", help="With --service: offer ten times what it can serve.")
    ] = False,
    refresh: Annotated[
        int | None, typer.Option(min=1, metavar="SENSORS", help="Time a gateway's KEY messages.")
    ] = None,
    broker: Annotated[
        str | None,
        typer.Option(metavar="URL", help="With --refresh: whole handshakes, through this broker."),
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Time exhaustive searches for a PUF's seed.")
    ] = False,
    distance: Annotated[
        list[int] | None,
        typer.Option(
            metavar="BITS",
            min=1,
            max=6,
            help="With --search: bits that may differ; by default 2, and 3 on the CPU or 4 on "
            "a GPU.",
        ),
    ] = None,
    hpke: Annotated[
        bool, typer.Option("--hpke", help="Time sealing and opening; also with --service.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Time batches through the Python API, and check their results.

    --device, --batch, --op, --keys, --memory and --method may be repeated, and every combination
    is timed. Figures are medians by the wall clock. A peer runs on one thread, and on the CPU is
    compared with one of ours.
    """
    from .. import KEM
    from ..bench.run import measure
    from ..harness.peers import SharedLibrary

    warnings.simplefilter("ignore", ResearchSchemeWarning)
    seconds = duration if duration is not None else 2 if service else 0.05 if report else 0.3
    chosen = find_schemes(names or ["LightSaber" if search else "ML-KEM-768"])
    with usage_errors():
        devices = [KEM(chosen[0], each).device for each in device or [_best_device()]]
        peers = [SharedLibrary(each) for each in peer or []]
        for scheme, where, way in itertools.product(
            [] if products else chosen, devices, method or []
        ):
            KEM(scheme, where, method=way)
    modes = {
        "--report": report,
        "--service": service,
        "--hpke": hpke,
        "--search": search,
        "--refresh": refresh,
        "--products": products,
    }
    given = {
        "NAME": names and chosen,
        "--device": device,
        "--batch": batch,
        "--op": operation,
        "--keys": keys,
        "--memory": memory,
        "--table-rows": table_rows,
        "--no-queue": not queue,
        "--threads": threads,
        "--seconds": duration,
        "--peer": peer,
        "--method": method,
        "--n": n,
        "--workers": workers,
        "--overload": overload,
        "--broker": broker,
        "--distance": distance,
    }
    check_options([flag for flag, is_given in modes.items() if is_given], given)
    if table_rows and not service and Keys.TABLE not in (keys or []):
        raise typer.BadParameter("--table-rows needs --keys table")
    table_rows = table_rows or TABLE_ROWS
    of_all = means_all(names or [])
    if hpke:
        chosen = possible(chosen, hpke_obstacle, of_all)
    if search:
        chosen = possible(chosen, search_obstacle, of_all)

    if any(modes.values()):
        size, where = batch[0] if batch else None, device[0] if device else "auto"
        if report:
            every = devices if device else list(dict.fromkeys([*devices, KEM(device="cpu").device]))
            bench_modes.report(report, chosen, every, size, threads, seconds)
        elif hpke and service:
            size = size or _SERVICE_BATCH
            bench_modes.service_hpke(chosen[0], where, workers, size, table_rows, seconds, as_json)
        elif service:
            load = bench_modes.overload if overload else bench_modes.service
            load(chosen[0], where, workers, size or _SERVICE_BATCH, seconds, as_json)
        elif hpke:
            bench_modes.hpke(chosen, devices, size, threads, seconds, as_json)
        elif search:
            searches = distance or [], batch or []
            bench_modes.search(chosen, devices, threads, *searches, seconds, as_json)
        elif refresh and broker:
            bench_modes.refresh_through(broker, chosen[0], where, refresh, as_json)
        elif refresh:
            bench_modes.refresh(chosen[0], where, refresh, as_json)
        elif {Keys.TABLE, Keys.UNPREPARED} & set(keys or []):
            raise typer.BadParameter("--products takes only distinct keys or one")
        else:
            ways = method or []
            bench_modes.products(devices, n or [], keys, batch, ways, threads, seconds, as_json)
        return
    threads = threads or (1 if peers else None)
    workloads = [
        Workload(scheme.name, where, op, size, place, reuse, table_rows, threads, queue, way)
        for scheme, where in itertools.product(chosen, devices)
        for place, reuse, size, op, way in itertools.product(
            memory or [default_memory(where)],
            keys or [Keys.DISTINCT],
            batch or [default_batch(scheme, where)],
            operation or KEM_OPERATIONS,
            method or ["auto"],
        )
    ]
    workloads = possible_workloads(workloads, of_all, bool(peers))
    groups = [measure(work, seconds, peers) for work in workloads]
    if as_json:
        results = [result.as_json() for group in groups for result in group]
        print_json({"machine": machine_json(), "results": results})
    else:
        headings = ["scheme", "device", "operation", "keys", "memory", ">batch", ">rate", ">call"]
        print_table([*headings, "peers" * any(len(group) > 1 for group in groups)], _rows(groups))
