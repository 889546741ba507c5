"""`seal` and `open`: their arguments. listed.py does the work."""

import os
from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer

from .. import _suites, _text
from ..registry import Scheme
from .common import AsJson, Device, examples, usage_errors
from .options import Force, InputFormatOption, PasswordFile, RejectsFile, SchemeName, scheme_named
from .passwords import existing_password


def _choice(kind: str, names: tuple[str, ...]) -> typer.models.OptionInfo:
    def spelled(name: str) -> str:
        with usage_errors():
            return _suites.known(kind, name, names)

    option: typer.models.OptionInfo = typer.Option(
        metavar="NAME", callback=spelled, help=f"HPKE's {kind}: {', '.join(names)}."
    )
    return option


_Kdf = Annotated[str, _choice("KDF", _suites.KDFS)]
_Aead = Annotated[str, _choice("AEAD", _suites.AEADS)]
_Info = Annotated[str, typer.Option(metavar="TEXT", help="Names the purpose; both sides give it.")]
_Aad = Annotated[
    str, typer.Option(metavar="TEXT", help="Authenticated, and not sent; both sides give it.")
]
_PskFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A pre-shared key of 32 bytes or more, in hex. Needs --psk-id."
    ),
]
_PskId = Annotated[str, typer.Option(metavar="TEXT", help="The name of the pre-shared key.")]


def _psk(path: Path) -> bytes:
    """Only hex, so that no editor's line ending or encoding can change the key."""
    from ..keys.lines import HEX
    from ..keys.source import Input
    from .listed import read_whole

    with Input(path) as source:
        content = read_whole(source, 16 * _suites.MAX_INFO_BYTES)
    try:
        lines = _text.decode(content, source.name).splitlines()
        psk = HEX.decode("".join(HEX.digits(line) for line in lines if not _text.is_comment(line)))
    except ValueError:
        raise ValueError(f"{path}: expected hex, as from `openssl rand -hex 32`") from None
    least, most = _suites.MIN_PSK_BYTES, _suites.MAX_INFO_BYTES
    if not least <= len(psk) <= most:
        raise ValueError(
            f"{path}: expected {2 * least} to {2 * most:,} hex digits, got {2 * len(psk):,}"
        )
    return psk


def _context(info: str, aad: str, psk_file: Path | None, psk_id: str) -> dict[str, bytes]:
    if bool(psk_file) != bool(psk_id):
        raise typer.BadParameter("--psk-file and --psk-id go together")
    texts = {"info": info, "aad": aad, "psk_id": psk_id}
    context = {name: os.fsencode(text) for name, text in texts.items()}
    context["psk"] = _psk(psk_file) if psk_file else b""
    with usage_errors():
        _suites.check_context(**context)
    return context


def _kem(name: str | None) -> Scheme | None:
    with usage_errors():
        return _suites.require_kem(scheme) if (scheme := scheme_named(name)) else None


SEAL_EXAMPLES = examples(
    "tensorkem seal --to pk.pem --in message.txt --out sealed.bin",
    "tensorkem seal --to fleet.csv --in message.bin --out sealed.csv --rejects bad.csv",
    "tensorkem seal --to certificates/ --in config.json --out sealed.csv --info 'config 7'",
)


def seal(
    to: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="A key file, a bundle, a folder, or a CSV with id and public_key."
        ),
    ],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .csv; for one recipient, any other gets bytes.")
    ],
    source: Annotated[
        str | None,
        typer.Option(
            "--in", metavar="FILE", help="The message, unless the CSV has one in each row."
        ),
    ] = None,
    rejects: RejectsFile = None,
    scheme: SchemeName = None,
    kdf: _Kdf = _suites.DEFAULT_KDF,
    aead: _Aead = _suites.DEFAULT_AEAD,
    info: _Info = "",
    aad: _Aad = "",
    psk_file: _PskFile = None,
    psk_id: _PskId = "",
    input_format: InputFormatOption = None,
    force: Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Encrypt a message to each recipient, with HPKE."""
    from .. import hpke
    from ..recipients.cells import Items
    from ..recipients.listing import Listing
    from .listed import ListedRun, read_whole
    from .pipelines import Run

    context = _context(info, aad, psk_file, psk_id)
    items = Items("public", _kem(scheme), usual=hpke.KEMS)
    with Run(device, None, force, as_json, [to, source, psk_file]) as run:
        listed = ListedRun(run, rejects)
        keys = Listing(run.open_keys(to), items, listed.rejects, input_format, messages=True)
        if keys.has_messages and source is not None:
            raise typer.BadParameter(f"{keys.name} has a message column, so --in cannot be given")
        if not keys.has_messages and source is None:
            raise typer.BadParameter("give the message with --in, or in a column named message")
        message = None if source is None else read_whole(run.open(source), hpke.MAX_MESSAGE_BYTES)
        if keys.first:
            suite = hpke.Suite(keys.scheme, kdf, aead, device)
            listed.seal(suite, keys, message, out, **context)
        listed.conclude(keys.name)


OPEN_EXAMPLES = examples(
    "tensorkem open --secret sk.pem --in sealed.bin --out message.txt",
    "tensorkem open --secret sk.pem --in sealed.csv --out opened.csv --rejects bad.csv",
    "tensorkem open --secret secrets.csv --in sealed.csv --out - --text",
)


def open_sealed(
    secret: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="One key for all, or a folder, bundle or CSV with one for each id."
        ),
    ],
    source: Annotated[
        str, typer.Option("--in", metavar="FILE", help="A CSV with id and sealed, or plain bytes.")
    ],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .csv; for one message, any other gets bytes.")
    ],
    text: Annotated[
        bool, typer.Option("--text", help="Write messages into the CSV as text, not as base64.")
    ] = False,
    rejects: RejectsFile = None,
    scheme: SchemeName = None,
    kdf: _Kdf = _suites.DEFAULT_KDF,
    aead: _Aead = _suites.DEFAULT_AEAD,
    info: _Info = "",
    aad: _Aad = "",
    psk_file: _PskFile = None,
    psk_id: _PskId = "",
    password_file: PasswordFile = None,
    secret_format: InputFormatOption = None,
    force: Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Decrypt what was sealed. The options must be those of `seal`."""
    from .. import hpke
    from ..recipients.cells import Items
    from .listed import ListedRun
    from .pipelines import Run

    context = _context(info, aad, psk_file, psk_id)
    password = cache(partial(existing_password, password_file))
    items = Items("secret", _kem(scheme), password, usual=hpke.KEMS)
    with Run(device, None, force, as_json, [secret, source, psk_file, password_file]) as run:
        listed = ListedRun(run, rejects)
        keys = listed.private_keys(run.open_keys(secret), items, secret_format)
        sealed = run.open(source)
        suite = hpke.Suite(keys.scheme, kdf, aead, device)
        listed.open(suite, keys, sealed, out, text, **context)
        listed.conclude(sealed.name)
