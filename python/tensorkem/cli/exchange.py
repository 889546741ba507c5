"""`keygen`, `encaps`, `decaps` and `convert`: their arguments. pipelines.py does the work."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ..registry import Scheme
from .common import AsJson, Device, examples, find_schemes
from .passwords import VARIABLE, existing_password, new_password

Format = StrEnum("Format", ["pem", "der", "npy", "hex", "b64", "bin"])
Kind = StrEnum("Kind", ["public", "secret", "ciphertext", "shared"])

_SchemeName = Annotated[
    str | None, typer.Option("--scheme", help="Needed if the file does not say it.")
]
_Format = Annotated[
    Format | None, typer.Option("--format", help="For a pipe, or a name with another extension.")
]
_Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
_Encrypt = Annotated[bool, typer.Option("--encrypt", help="Give the private key a password.")]
_PasswordFile = Annotated[
    Path | None,
    typer.Option(help=f"Its first line is the password; else ${VARIABLE}, or a prompt."),
]
_SharedSecret = Annotated[
    str | None, typer.Option(metavar="FILE", help="Without it, secrets are printed as hex lines.")
]


def _scheme(name: str | None) -> Scheme | None:
    return None if name is None else find_schemes([name], allow_all=False)[0]


KEYGEN_EXAMPLES = examples(
    "tensorkem keygen --public pk.pem --secret sk.pem",
    "tensorkem keygen --public pk.pem --secret sk.pem --encrypt",
    "tensorkem keygen --scheme ML-KEM-1024 -n 1000000 --public pk.npy --secret sk.npy",
)


def keygen(
    public: Annotated[str, typer.Option(metavar="FILE", help="Where the public keys go.")],
    secret: Annotated[str, typer.Option(metavar="FILE", help="Where the private keys go.")],
    scheme: Annotated[str, typer.Option(help="See `tensorkem schemes`.")] = "ML-KEM-768",
    count: Annotated[int, typer.Option("-n", min=1, help="Key pairs to make.")] = 1,
    encrypt: _Encrypt = False,
    password_file: _PasswordFile = None,
    form: _Format = None,
    force: _Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Make key pairs.

    A file's extension chooses its format: .pem, .der, .npy, .hex, .b64 or .bin. "-" is a pipe.
    """
    from .pipelines import Run

    password = partial(new_password, password_file) if encrypt or password_file else None
    with Run(device, form, force, as_json) as run:
        run.keygen(find_schemes([scheme], allow_all=False)[0], count, public, secret, password)


ENCAPS_EXAMPLES = examples(
    "tensorkem encaps --public pk.pem --ciphertext ct.bin",
    "tensorkem encaps --public cert.pem -n 1000 --ciphertext ct.hex --shared-secret ss.hex",
    "tensorkem encaps --scheme ML-KEM-1024 --public pk.npy --ciphertext ct.npy",
)


def encaps(
    public: Annotated[str, typer.Option(metavar="FILE", help="Public keys, or a certificate.")],
    ciphertext: Annotated[str, typer.Option(metavar="FILE", help="Where the ciphertexts go.")],
    shared_secret: _SharedSecret = None,
    count: Annotated[int | None, typer.Option("-n", min=1, help="Times to use one key.")] = None,
    scheme: _SchemeName = None,
    form: _Format = None,
    force: _Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Make a ciphertext and a shared secret for each public key."""
    from .pipelines import Run

    with Run(device, form, force, as_json) as run:
        run.encaps(_scheme(scheme), public, count, ciphertext, shared_secret)


DECAPS_EXAMPLES = examples(
    "tensorkem decaps --secret sk.pem --ciphertext ct.bin",
    "cat ct.hex | tensorkem decaps --secret sk.pem --ciphertext - --shared-secret ss.npy",
)


def decaps(
    secret: Annotated[str, typer.Option(metavar="FILE", help="One key, or one a ciphertext.")],
    ciphertext: Annotated[str, typer.Option(metavar="FILE", help="The ciphertexts.")],
    shared_secret: _SharedSecret = None,
    scheme: _SchemeName = None,
    password_file: _PasswordFile = None,
    form: _Format = None,
    force: _Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Recover the shared secret of each ciphertext.

    A wrong key or a damaged ciphertext is no error: it gives a different secret.
    """
    from .pipelines import Run

    if secret == ciphertext == "-":
        raise typer.BadParameter("only one input can come from standard input")
    password = partial(existing_password, password_file)
    with Run(device, form, force, as_json) as run:
        run.decaps(_scheme(scheme), secret, password, ciphertext, shared_secret)


CONVERT_EXAMPLES = examples(
    "tensorkem convert sk.pem sk.der",
    "tensorkem convert sk.pem pk.pem --public",
    "tensorkem convert pk.hex pk.pem --scheme ML-KEM-768",
    "tensorkem convert ct.npy ct.hex --scheme ML-KEM-768 --kind ciphertext",
)


def convert(
    source: Annotated[str, typer.Argument(metavar="IN")],
    target: Annotated[str, typer.Argument(metavar="OUT")],
    scheme: _SchemeName = None,
    kind: Annotated[Kind | None, typer.Option(help="What IN holds; by default, keys.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Write only the public keys.")] = False,
    password_file: _PasswordFile = None,
    encrypt: _Encrypt = False,
    new_password_file: Annotated[
        Path | None, typer.Option(help="The password of OUT, if it is not that of IN.")
    ] = None,
    form: _Format = None,
    force: _Force = False,
    as_json: AsJson = False,
) -> None:
    """Check keys, and write them in the format of OUT's extension."""
    from ..keys import Reader
    from .pipelines import Run

    old = partial(existing_password, password_file)
    new = partial(new_password, new_password_file or password_file)
    holds: Any = kind and kind.value
    with (
        Run("cpu", form, force, as_json) as run,
        Reader(source, scheme=_scheme(scheme), kind=holds, password=old, verify=True) as reader,
    ):
        run.convert(reader, target, public, new if encrypt or new_password_file else None)
