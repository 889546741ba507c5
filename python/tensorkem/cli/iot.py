"""`provision`, `gateway` and `sensor`."""

import logging
import os
import signal
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .common import Device, examples, needs_extra, usage_errors
from .connecting import Certificate, CertificateKey, ServiceCa, service_client

if TYPE_CHECKING:
    from ..iot import Fleet
    from ..iot.kems import Kems
    from ..iot.mqtt import Connection
    from ..iot.retired import RetiredPsks

_Fleet = Annotated[
    Path, typer.Option("--fleet", metavar="FILE", help="From `tensorkem provision`.")
]
_Broker = Annotated[
    str,
    typer.Option(
        metavar="URL",
        help="mqtt[s]://[USER@]HOST[:PORT]; the password is $TENSORKEM_MQTT_PASSWORD.",
    ),
]
_BrokerCa = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The broker's certificate authority; by default the system's."
    ),
]
_Refresh = Annotated[
    float, typer.Option(metavar="SECONDS", help="A key's time in use, on the side that makes keys.")
]
_Retired = Annotated[
    Path | None,
    typer.Option(
        "--retired",
        metavar="FILE",
        help="Notes each previous_psk that is done with. By default FLEET.retired.",
    ),
]
_LOCAL_BROKER = "mqtt://127.0.0.1"
_MOST_SENSORS = 10_000_000

EXAMPLES = examples(
    "tensorkem provision fleet.csv --count 100",
    "tensorkem provision fleet.csv --add 1",
    "tensorkem provision fleet.csv --export ID --out own-row.csv",
    "tensorkem gateway --fleet fleet.csv --broker mqtt://127.0.0.1",
    "tensorkem sensor --fleet fleet.csv --count 100",
    "read-thermometer | tensorkem sensor --fleet own-row.csv",
)


def provision(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The fleet's CSV file.")],
    count: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=_MOST_SENSORS, help="Sensors of a new fleet; by default 1."
        ),
    ] = None,
    mode: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=2, help="1, the default: the gateway makes keys; 2: sensors do."
        ),
    ] = None,
    scheme: Annotated[
        str | None, typer.Option(metavar="NAME", help="A new fleet's; by default ML-KEM-768.")
    ] = None,
    add: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=_MOST_SENSORS,
            help="Add this many sensors, and print their ids.",
        ),
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Remove a sensor. May be repeated.")
    ] = None,
    export: Annotated[
        str | None, typer.Option(metavar="ID", help="Write one sensor's own file to --out.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For --export; - is standard output.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
) -> None:
    """Write a fleet's ids and pre-shared keys as CSV, change it, or export one sensor's file."""
    from ..iot import Fleet, provisioning
    from ..iot.fleet import ID_BYTES, parse_hex

    if sum(map(any, [(count, mode, scheme), (add, remove), (export is not None, out)])) > 1:
        raise typer.BadParameter(
            "do one thing at a time: --count, --mode and --scheme; --add and --remove; or --export"
        )
    if (export is None) != (out is None):
        raise typer.BadParameter("--export and --out go together")
    if export is not None and out is not None:
        with usage_errors():
            chosen = parse_hex(export, "--export", ID_BYTES)
        provisioning.export(file, chosen, out, force)
    elif add or remove:
        with usage_errors():
            removed = [parse_hex(each, "--remove", ID_BYTES) for each in remove or []]
        for added in provisioning.change(file, add or 0, removed):
            print(added.id.hex())
    else:
        with usage_errors():
            fleet = Fleet.new(count or 1, mode or 1, "ML-KEM-768" if scheme is None else scheme)
        fleet.save(file, force)


def _load(file: Path, retired_file: Path | None) -> tuple["Fleet", "RetiredPsks"]:
    from ..iot import Fleet
    from ..iot.retired import RetiredPsks

    logging.basicConfig(format="tensorkem: %(message)s", level=logging.INFO)
    fleet, retired = Fleet.load(file), RetiredPsks(retired_file or Path(f"{file}.retired"))
    fleet = retired.struck_from(fleet)
    retired.prepare_for(fleet)
    return fleet, retired


def _connect(
    fleet: "Fleet", is_gateway: bool, kems: "Kems | None", refresh: float, url: str, ca: Path | None
) -> "Connection":
    import ssl

    from ..iot import Node, Policy

    with needs_extra("iot"):
        from ..iot.mqtt import Connection, clock
    try:
        tls = ssl.create_default_context(cafile=ca) if ca else None
    except OSError as error:
        cause = (
            "expected certificates in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        )
        raise OSError(f"--broker-ca {ca}: {cause}") from None
    with usage_errors():
        node = Node(fleet, is_gateway, clock(), kems, Policy(refresh_seconds=refresh))
        return Connection(node, url, os.environ.get("TENSORKEM_MQTT_PASSWORD"), tls)


def _service_kems(stack: ExitStack, fleet: "Fleet", address: str, **tls: Any) -> "Kems":
    from ..iot.kems import ServiceKems

    client = stack.enter_context(service_client(address, timeout=10, attempts=2, **tls))
    return ServiceKems(client, fleet.scheme.name, f"gateway-{fleet.gateway.hex()}")


def gateway(
    file: _Fleet,
    broker: _Broker = _LOCAL_BROKER,
    broker_ca: _BrokerCa = None,
    refresh: _Refresh = 3600,
    retired_file: _Retired = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics there.")
    ] = None,
    device: Device = "auto",
    service: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Use the service's gRPC, with $TENSORKEM_TOKEN."),
    ] = None,
    service_ca: ServiceCa = None,
    certificate: Certificate = None,
    key: CertificateKey = None,
) -> None:
    """Keep a fleet's keys fresh, and print its readings as JSON lines."""
    changed = threading.Event()  # First of all, since a large fleet takes long to load.
    signal.signal(signal.SIGHUP, lambda *_: changed.set())

    from .. import KEM
    from ..iot.kems import LocalKems

    if not service and (service_ca or certificate or key):
        raise typer.BadParameter("--service-ca, --certificate and --key need --service")
    fleet, retired = _load(file, retired_file)
    with ExitStack() as stack:
        if service:
            kems = _service_kems(
                stack, fleet, service, ca=service_ca, certificate=certificate, key=key
            )
        else:
            kems = LocalKems(KEM(fleet.scheme, device))
        connection = stack.enter_context(_connect(fleet, True, kems, refresh, broker, broker_ca))
        from ..iot.programs import run_gateway

        if metrics is not None:
            with needs_extra("iot"):
                from ..iot.metrics import serving
            with usage_errors():
                stack.enter_context(serving(connection, metrics))
        run_gateway(connection, retired, file, changed)


def sensor(
    file: _Fleet,
    broker: _Broker = _LOCAL_BROKER,
    broker_ca: _BrokerCa = None,
    refresh: _Refresh = 3600,
    retired_file: _Retired = None,
    count: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Simulate the file's first sensors, with made-up readings."
        ),
    ] = None,
    every: Annotated[
        float | None,
        typer.Option(
            metavar="S", min=0, help="With --count: seconds between readings; by default 10."
        ),
    ] = None,
    readings: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="With --count: stop after this many from each; by default never.",
        ),
    ] = None,
) -> None:
    """Send the lines of standard input to the gateway, encrypted; or simulate a fleet."""
    for option, value in ("--every", every), ("--readings", readings):
        if value is not None and not count:
            raise typer.BadParameter(f"{option} is for a simulated fleet, and needs --count")
    fleet, retired = _load(file, retired_file)
    if count > len(fleet.sensors) if count else len(fleet.sensors) != 1:
        raise typer.BadParameter(
            f"{file} lists {len(fleet.sensors)} sensors: give a file of one, or --count up to that"
        )
    fleet = replace(fleet, sensors=fleet.sensors[:count])
    with _connect(fleet, False, None, refresh, broker, broker_ca) as connection:
        from ..iot.programs import run_sensor, run_simulation

        if count:
            run_simulation(connection, retired, 10 if every is None else every, readings)
        else:
            run_sensor(connection, retired)
