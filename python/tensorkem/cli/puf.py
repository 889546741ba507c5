"""`puf enroll | challenge | respond | verify | analyze | simulate`."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..files import NewFiles, descriptor_named
from .common import AsJson, Device, examples, needs_extra, print_json, print_table, usage_errors
from .help import Commands
from .options import Force
from .passwords import VARIABLE, existing_password, new_password

if TYPE_CHECKING:
    from ..puf import Reads

app = Commands(
    help="Authenticate devices by their PUF. The protocol has had no outside review.",
    epilog=examples(
        "tensorkem puf analyze reads/ --plot puf.png",
        "tensorkem puf simulate reads/ --impostor other-device/",
        "tensorkem puf enroll reads/ --id sensor-1 --record sensor-1.puf",
    ),
)

Format = StrEnum(
    "Format", ["auto", "bin", "npy", "pickle", "ihex", "hex", "bits", "csv", "columns"]
)
BitOrder = StrEnum("BitOrder", ["lsb", "msb"])
ByteOrder = StrEnum("ByteOrder", ["little", "big"])

_Readouts = Annotated[
    list[Path], typer.Argument(metavar="PATH", help="Files of reads, or folders of them.")
]
_Format = Annotated[
    Format, typer.Option("--format", help="The reads' format, if a file does not show it.")
]
_BitOrder = Annotated[
    BitOrder | None,
    typer.Option(
        help="Which bit of a byte comes first; by default lsb, but msb in bytes written in binary."
    ),
]
_ByteOrder = Annotated[
    ByteOrder | None, typer.Option(help="Needed for a listing of 16- or 32-bit words.")
]
_FirstByte = Annotated[
    int, typer.Option(metavar="N", min=0, help="Where the cells to enrol begin.")
]
_EndByte = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="The first byte past those cells; by default a read's end."
    ),
]
_Length = Annotated[
    int | None,
    typer.Option(
        metavar="BYTES", min=1, help="Of one read, if a file does not show where it ends."
    ),
]
_Scheme = Annotated[
    str, typer.Option(metavar="NAME", help="LightSaber, Saber, FireSaber or an ML-KEM set.")
]
_Record = Annotated[Path, typer.Option(metavar="FILE", help="The device's sealed record.")]
_Password = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help=f"Holds the record's password; by default ${VARIABLE}, or a prompt."
    ),
]
_In = Annotated[Path, typer.Option("--in", metavar="FILE", help="The other side's message.")]
_Out = Annotated[Path, typer.Option(metavar="FILE", help="Where the reply goes.")]
_Masks = Annotated[bool, typer.Option(help="Leave out the cells that ever flipped.")]
_Radius = Annotated[
    int, typer.Option(metavar="BITS", min=0, max=10, help="The most bits that may differ.")
]
_TimeLimit = Annotated[
    float, typer.Option(metavar="S", min=0.001, max=20, help="Seconds for a search.")
]

_LONGEST_MESSAGE = 1 << 16
_PROOF_BYTES = 32


def _reads(
    paths: list[Path], form: str, bit_order: str | None, byte_order: str | None, length: int | None
) -> "Reads":
    """Each command names what is left out by itself, all at once: in its result, or its error."""
    from ..puf import ReadoutWarning, load_reads

    with warnings.catch_warnings(action="ignore", category=ReadoutWarning):
        return load_reads(
            *paths, format=form, bit_order=bit_order, byte_order=byte_order, length=length
        )


def _region(reads: "Reads", first_byte: int, end_byte: int | None) -> range:
    return range(8 * first_byte, 8 * end_byte if end_byte else reads.bits.shape[1])


def _identity(name: str) -> bytes:
    """32 hex digits, or text of up to 16 bytes, which is filled with zeros."""
    if len(name) == 32 and not name.lower().strip("0123456789abcdef"):
        return bytes.fromhex(name)
    if not 0 < len(name.encode()) <= 16:
        raise typer.BadParameter(f"an id is 32 hex digits or up to 16 bytes of text, got {name!r}")
    return name.encode().ljust(16, b"\0")


def _suite(scheme: str) -> str:
    from ..puf.protocol import SUITES, suite_of

    with usage_errors():
        return SUITES[suite_of(scheme) - 1]


def _message(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_LONGEST_MESSAGE)


def _report(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
        return
    for name, value in facts.items():
        for each in value if isinstance(value, tuple) else [value]:
            print(f"{name.replace('_', ' ')}: {f'{each:.4g}' if isinstance(each, float) else each}")


@app.command()
def enroll(
    readouts: _Readouts,
    device_id: Annotated[
        str,
        typer.Option(
            "--id", metavar="ID", help="The device's: 32 hex digits, or up to 16 bytes of text."
        ),
    ],
    record: _Record,
    scheme: _Scheme = "LightSaber",
    masks: _Masks = True,
    first_byte: _FirstByte = 0,
    end_byte: _EndByte = None,
    form: _Format = Format.auto,
    bit_order: _BitOrder = None,
    byte_order: _ByteOrder = None,
    length: _Length = None,
    password_file: _Password = None,
    as_json: AsJson = False,
) -> None:
    """Make a device's record from 15 or more reads. Destroy the reads afterwards.

    Enrol a device again only on bytes that were never enrolled before.
    """
    from ..puf import enrolment, pool, records
    from ..puf.screening import screened

    identity, suite = _identity(device_id), _suite(scheme)
    if record.exists():
        raise RuntimeError(f"{record}: already exists, and cells must not be enrolled twice")
    reads = _reads(readouts, form, bit_order, byte_order, length)
    region = _region(reads, first_byte, end_byte)
    reads = screened(reads, reads.cells(region))
    image = enrolment.enroll(reads, masks, region)
    file = records.RecordFile(record, new_password(password_file))
    file.save(records.Record(identity, suite, image), force=False)
    bits = reads.bits[:, region.start : region.stop]
    facts = {"reads": len(reads), "cells": len(region), "pool": len(image.cells)}
    rates = {"bias": float(bits.mean()), "error_rate": pool.unseen_error_rate(bits, masks)}
    _report(facts | rates | {"left_out": reads.left_out}, as_json)


@app.command()
def challenge(
    record: _Record,
    server_key: Annotated[
        Path, typer.Option(metavar="FILE", help="The server's private key, unencrypted.")
    ],
    hello: _In,
    out: _Out,
    lifetime: Annotated[
        float, typer.Option(metavar="S", min=0, max=3600, help="Seconds for a reply.")
    ] = 30,
    password_file: _Password = None,
    force: Force = False,
) -> None:
    """On the server: reply to a hello. This ends the device's earlier attempt."""
    from .. import keys
    from ..puf.records import opened_record

    password = existing_password(password_file)
    inputs = record, server_key, hello, password_file
    with NewFiles(force, inputs) as files, opened_record(record, password) as (known, _):
        reply = files.create(out, secret=False)
        key = keys.load(server_key, scheme=known.scheme, kind="secret")
        reply.write(known.challenge(_message(hello), key, lifetime))


@app.command()
def respond(
    state: Annotated[
        Path, typer.Option(metavar="FILE", help="Holds the attempt's secrets between steps.")
    ],
    out: _Out,
    message: Annotated[
        Path | None, typer.Option("--in", metavar="FILE", help="A challenge or a test.")
    ] = None,
    device_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="For the hello: the device's id.")
    ] = None,
    gateway: Annotated[str, typer.Option(metavar="ID", help="The gateway's id.")] = "gateway",
    server_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For the hello: the server's public key.")
    ] = None,
    key_version: Annotated[
        int,
        typer.Option(metavar="N", min=0, max=2**32 - 1, help="The version of the server's key."),
    ] = 1,
    scheme: _Scheme = "LightSaber",
    readout: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For the answer: reads, of which the last is used."),
    ] = None,
    form: _Format = Format.auto,
    bit_order: _BitOrder = None,
    byte_order: _ByteOrder = None,
    length: _Length = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """As the device: write a hello; then, given --in, the answer; and then the proof."""
    from .. import keys
    from ..puf import ReadoutError, Responder
    from ..puf.records import load_responder, save_responder

    facts = {}
    if out.resolve() == state.resolve():
        raise typer.BadParameter(f"{out} is named for two outputs")
    with NewFiles(force, [state, message, server_key, readout]) as files:
        reply = files.create(out, secret=False)
        if message is None:
            if device_id is None or server_key is None:
                raise typer.BadParameter("a hello needs --id and --server-key; a reply needs --in")
            key = bytes(keys.load(server_key, scheme=_suite(scheme), kind="public"))
            device = Responder(scheme, _identity(device_id), _identity(gateway), key, key_version)
            reply.write(device.hello())
            save_responder(state, device)
        elif not (device := load_responder(state)).transcript:
            if readout is None:
                raise typer.BadParameter("an answer needs --readout")
            reads = _reads([readout], form, bit_order, byte_order, length)
            if reads.left_out:  # It may be the last, and an earlier read must not stand in for it.
                raise ReadoutError(reads.left_out[-1])
            reply.write(device.answer(_message(message), reads.read(-1)))
            save_responder(state, device)
        else:
            state.unlink()
            proof, session_key = device.proof(_message(message))
            reply.write(proof)
            facts["session_key"] = session_key.hex()
    if descriptor_named(out) != 1:
        _report(facts, as_json)


@app.command()
def verify(
    record: _Record,
    message: _In,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For an answer: where the test goes.")
    ] = None,
    radius: _Radius = 4,
    time_limit: _TimeLimit = 2.0,
    device: Device = "auto",
    password_file: _Password = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """On the server: search for an answer's seed and write the test; then check the proof.

    Only the proof authenticates the device.
    """
    from ..puf import RefusedError
    from ..puf.records import opened_record

    received, password = _message(message), existing_password(password_file)
    facts: dict[str, Any] = {"outcome": "matched"}
    inputs = record, message, password_file
    with NewFiles(force, inputs) as files, opened_record(record, password) as (known, file):
        if (attempt := known.attempt) is None:
            raise RefusedError("the device has no open attempt")
        if len(received) == _PROOF_BYTES:
            facts = {
                "outcome": "authenticated",
                "session_key": known.grant(attempt, received).hex(),
            }
        elif out is None:
            raise typer.BadParameter("an answer needs --out, for the test")
        else:
            reply = files.create(out, secret=False)
            if attempt.awaits == "answer":
                known.count_failure()
            if attempt.awaits != "proof" or received != attempt.answer:
                query = attempt.take_answer(received)
                file.save(known)
                result = query.search(radius, time_limit, device=device)
                attempt.take_result(result)
                facts |= {"distance": result.distance, "seconds": result.seconds}
            reply.write(attempt.test)
    if out is None or descriptor_named(out) != 1:
        _report(facts, as_json)


@app.command()
def analyze(
    readouts: _Readouts,
    enroll_from: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Enrol from the first N reads; by default half."),
    ] = None,
    first_byte: _FirstByte = 0,
    end_byte: _EndByte = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf to draw.")
    ] = None,
    scheme: _Scheme = "LightSaber",
    time_limit: _TimeLimit = 2.0,
    device: Device = "auto",
    form: _Format = Format.auto,
    bit_order: _BitOrder = None,
    byte_order: _ByteOrder = None,
    length: _Length = None,
    as_json: AsJson = False,
) -> None:
    """Report a PUF's bias, errors and stable cells, and its chance of success on your machine."""
    from ..puf import analysis

    reads = _reads(readouts, form, bit_order, byte_order, length)
    region = _region(reads, first_byte, end_byte)
    found = analysis.analyze(reads, enroll_from, _suite(scheme), time_limit, device, region)
    if plot:
        with needs_extra("plots"), NewFiles(True, readouts) as files:
            file = files.create(plot, secret=False)
            analysis.plot(found, reads, file, plot.suffix[1:] or "png")
    outlooks = {"masked": found.masked, "unmasked": found.unmasked}
    if as_json:
        print_json(found._asdict() | {name: each._asdict() for name, each in outlooks.items()})
        return
    _report({"left_out": found.left_out, "cannot_be_enrolled": found.flaw or ()}, False)
    print(
        f"{found.reads} reads of {found.cells:,} cells: {found.bias:.1%} ones, "
        f"{found.stable[-1]:.1%} stable in all. Enrolled from the first {found.enrolled_from}, "
        f"and searched at {found.seeds_per_second:,.0f} seeds/s:\n"
    )
    rows = [
        [name, f"{o.pool:,}", f"{o.error_rate:.2%}", f"{o.mean_distance:.2f}", f"{o.success:.1%}"]
        for name, o in outlooks.items()
    ]
    print_table(["cells", ">pool", ">error rate", ">distance", f">found in {time_limit:g} s"], rows)


@app.command()
def simulate(
    readouts: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", help="A device's reads; by default made-up ones."),
    ] = None,
    impostor: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Another device's reads. May be repeated."),
    ] = None,
    enroll_from: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Enrol from the first N reads; by default 15."),
    ] = None,
    first_byte: _FirstByte = 0,
    end_byte: _EndByte = None,
    attempts: Annotated[
        int, typer.Option(metavar="N", min=1, help="Attempts by the device itself.")
    ] = 100,
    impostor_attempts: Annotated[
        int, typer.Option(metavar="N", min=0, help="Attempts by the impostor, each a full search.")
    ] = 3,
    masks: _Masks = True,
    scheme: _Scheme = "LightSaber",
    radius: _Radius = 4,
    time_limit: _TimeLimit = 2.0,
    device: Device = "auto",
    transcript: Annotated[
        bool, typer.Option("--transcript", help="Print one fixed attempt's bytes instead.")
    ] = False,
    form: _Format = Format.auto,
    bit_order: _BitOrder = None,
    byte_order: _ByteOrder = None,
    length: _Length = None,
    as_json: AsJson = False,
) -> None:
    """Enrol from a device's first reads, and run whole attempts with the others."""
    from ..puf import enrolment, simulation
    from ..puf.screening import screened

    suite, first = _suite(scheme), enroll_from or enrolment.MIN_READS
    if transcript:
        print_json(simulation.transcript(suite))
        return
    if readouts:
        reads = _reads(readouts, form, bit_order, byte_order, length)
        others = _reads(impostor, form, bit_order, byte_order, length) if impostor else None
    else:
        reads, others = simulation.synthetic_reads(first + 15, 0), simulation.synthetic_reads(3, 1)
    region = _region(reads, first_byte, end_byte)
    reads = screened(reads, reads.cells(region))
    reads.require(first + 1)
    image = enrolment.enroll(reads[:first], masks, region)
    options: dict[str, Any] = {"radius": radius, "time_limit": time_limit, "device": device}
    own = simulation.authenticate(image, reads[first:], attempts, suite, **options)
    facts: dict[str, Any] = own._asdict()
    if others:
        false = simulation.authenticate(image, others, impostor_attempts, suite, **options)
        facts |= {"impostor_attempts": false.attempts, "false_accepts": false.accepted}
    _report(facts | {"left_out": reads.left_out + (others.left_out if others else ())}, as_json)
