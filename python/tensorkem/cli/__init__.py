"""The `tensorkem` command. Each command imports what it needs when it runs, to start quickly."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections import Counter
from typing import Annotated, Any, NoReturn

import typer

from .. import __version__
from . import bench, describe, exchange, iot, puf, register, sealing, service, streams, timing
from .common import examples
from .help import Commands

app = Commands(add_completion=False, pretty_exceptions_enable=False)


@app.callback(
    invoke_without_command=True,
    epilog=examples(
        "tensorkem info",
        "tensorkem keygen --public pk.pem --secret sk.pem",
        "tensorkem seal --to pk.pem --in message.txt --out sealed.bin",
        "tensorkem open --secret sk.pem --in sealed.bin --out -",
        "tensorkem encaps --public pk.pem --ciphertext ct.bin",
        "tensorkem decaps --secret sk.pem --ciphertext ct.bin",
        "tensorkem bench ML-KEM-768",
    ),
)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Post-quantum key encapsulation in bulk, on NVIDIA GPUs and CPU vector units."""
    if version:
        print(f"tensorkem {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
    elif context.invoked_subcommand != "puf":
        # No other uses NumPy's BLAS, whose threads spin on every core for a while as it loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


app.command()(describe.info)
app.command()(describe.schemes)
app.command(epilog=describe.SELFTEST_EXAMPLES)(describe.selftest)
app.command(epilog=exchange.KEYGEN_EXAMPLES)(exchange.keygen)
app.command(epilog=sealing.SEAL_EXAMPLES)(sealing.seal)
app.command("open", epilog=sealing.OPEN_EXAMPLES)(sealing.open_sealed)
app.command(epilog=exchange.ENCAPS_EXAMPLES)(exchange.encaps)
app.command(epilog=exchange.DECAPS_EXAMPLES)(exchange.decaps)
app.command(epilog=exchange.CONVERT_EXAMPLES)(exchange.convert)
app.command(epilog=bench.EXAMPLES)(bench.bench)
app.command(epilog=timing.EXAMPLES)(timing.timing)
app.command(epilog=service.SERVE_EXAMPLES)(service.serve)
app.command(epilog=register.EXAMPLES)(register.register)
app.add_typer(service.admin, name="admin")
app.add_typer(puf.app, name="puf")
for command in iot.provision, iot.gateway, iot.sensor:
    app.command(epilog=iot.EXAMPLES)(command)


def _say(kind: str, message: object) -> None:
    print(f"tensorkem: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


def _fail(message: object, status: int) -> NoReturn:
    streams.give_up_on_output()
    _say("error", message)
    sys.exit(status)


def _refuse_repeats(command: Any, arguments: list[str]) -> None:
    """Of an option that takes one value, the parser would keep the last and ignore the others."""
    parser = command.make_parser(typer.Context(command, resilient_parsing=True))
    _, rest, given = parser.parse_args(list(arguments))
    for option, count in Counter(given).items():
        if count > 1 and not (option.multiple or option.is_flag):
            raise typer.BadParameter(
                f"{option.opts[0]} is given {count} times, and takes one value"
            )
    if rest and (inner := getattr(command, "commands", {}).get(rest[0])):
        _refuse_repeats(inner, rest[1:])


def main() -> None:
    """Run a command. An error is one line on standard error, with status 2 for usage, else 1."""
    streams.stand_in_for_closed()
    atexit.register(gc.freeze)  # Collecting the modules' cycles would take a tenth of a short run.
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    # Unwinding, unlike dying, lets a command tidy up.
    for ending in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(ending) is signal.SIG_DFL:  # `nohup` has one ignored.
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        command = typer.main.get_command(app)
        _refuse_repeats(command, sys.argv[1:])
        status = command.main(prog_name="tensorkem", standalone_mode=False)
        sys.stdout.flush()
    except typer.Abort:
        _fail("interrupted", 130)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error, 1)
    except MemoryError as error:
        _fail(str(error) or "out of memory", 1)
    except Exception as error:
        if hasattr(error, "format_message"):  # Typer exports no base class of its usage errors.
            _fail(error.format_message(), 2)
        if not isinstance(error, ValueError | RuntimeError):
            raise
        _fail(error, 1)
    sys.exit(status)
