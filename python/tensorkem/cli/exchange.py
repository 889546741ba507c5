"""`keygen`, `encaps`, `decaps` and `convert`: their arguments. pipelines.py and listed.py work."""

from enum import StrEnum
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer

from .common import AsJson, Device, examples, find_schemes
from .options import Force, InputFormatOption, PasswordFile, RejectsFile, SchemeName, scheme_named
from .passwords import existing_password, new_password

Format = StrEnum("Format", ["pem", "der", "npy", "hex", "b64", "bin"])
Form = StrEnum("Form", ["seed", "expanded", "both"])
Kind = StrEnum("Kind", ["public", "secret", "ciphertext", "shared"])

_Format = Annotated[
    Format | None,
    typer.Option(
        "--format",
        help="The outputs' format. By default their extensions decide, and a pipe gets PEM or hex.",
    ),
]
_Form = Annotated[
    Form | None, typer.Option(help="What PKCS#8 holds; by default the seed, if it is known.")
]
_Encrypt = Annotated[bool, typer.Option("--encrypt", help="Give the private key a password.")]
_SharedSecret = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Where the shared secrets go; by default they are printed."),
]


def _asks_for_csv(format: Format | None, *outputs: str | None) -> bool:
    return format is None and any(name and name.lower().endswith(".csv") for name in outputs)


def _refuse_with_ids(options: dict[str, object]) -> None:
    for name, value in options.items():
        if value:
            raise typer.BadParameter(f"{name} does not apply to rows with ids, which go to CSV")


def _refuse_without_ids(rejects: str | None) -> None:
    if rejects:
        raise typer.BadParameter("--rejects is for rows with ids: end the outputs' names with .csv")


def _value(choice: StrEnum | None) -> Any:
    return choice and choice.value


KEYGEN_EXAMPLES = examples(
    "tensorkem keygen --public pk.pem --secret sk.pem",
    "tensorkem keygen --public pk.pem --secret sk.pem --encrypt",
    "tensorkem keygen --scheme ML-KEM-1024 -n 1000000 --public pk.npy --secret sk.npy",
    "tensorkem keygen --ids devices.csv --public fleet.csv --secret secrets.csv",
)


def keygen(
    public: Annotated[str, typer.Option(metavar="FILE", help="Where the public keys go.")],
    secret: Annotated[str, typer.Option(metavar="FILE", help="Where the private keys go.")],
    scheme: Annotated[
        str, typer.Option(metavar="NAME", help="One of `tensorkem schemes`.")
    ] = "ML-KEM-768",
    count: Annotated[int, typer.Option("-n", metavar="N", min=1, help="Key pairs to make.")] = 1,
    ids: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV with an id column: a pair for each.")
    ] = None,
    rejects: RejectsFile = None,
    encrypt: _Encrypt = False,
    password_file: PasswordFile = None,
    form: _Form = None,
    format: _Format = None,
    force: Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Make key pairs.

    An extension chooses the format: .pem, .der, .npy, .hex, .b64, .bin or .csv. "-" is a pipe.
    """
    from .listed import ListedRun
    from .pipelines import Run

    password = partial(new_password, password_file) if encrypt or password_file else None
    with Run(device, format, force, as_json, [password_file, ids]) as run:
        chosen = find_schemes([scheme], allow_all=False)[0]
        if ids or _asks_for_csv(format, public, secret):
            unfit = {"-n": ids and count > 1, "a password": password, "--form": form}
            _refuse_with_ids(unfit | {"--format": format})
            listed = ListedRun(run, rejects)
            listed.keygen(chosen, run.open(ids) if ids else None, count, public, secret)
            listed.conclude(ids or "")
        else:
            _refuse_without_ids(rejects)
            run.keygen(chosen, count, public, secret, password, _value(form))


ENCAPS_EXAMPLES = examples(
    "tensorkem encaps --public pk.pem --ciphertext ct.bin",
    "tensorkem encaps --public cert.pem -n 1000 --ciphertext ct.hex --shared-secret ss.hex",
    "tensorkem encaps --scheme ML-KEM-1024 --public pk.npy --ciphertext ct.npy",
    "tensorkem encaps --public fleet.csv --ciphertext ct.csv --shared-secret ss.csv",
)


def encaps(
    public: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="Public keys or certificates: a file, a folder or a CSV."
        ),
    ],
    ciphertext: Annotated[str, typer.Option(metavar="FILE", help="Where the ciphertexts go.")],
    shared_secret: _SharedSecret = None,
    rejects: RejectsFile = None,
    count: Annotated[
        int | None,
        typer.Option("-n", metavar="N", min=1, help="Times to use a lone key; by default once."),
    ] = None,
    scheme: SchemeName = None,
    input_format: InputFormatOption = None,
    format: _Format = None,
    force: Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Make a ciphertext and a shared secret for each public key."""
    from ..recipients.cells import Items
    from ..recipients.listing import Listing, has_ids
    from .listed import ListedRun
    from .pipelines import Run

    with Run(device, format, force, as_json, [public]) as run:
        source, chosen = run.open_keys(public), scheme_named(scheme)
        if has_ids(source, "public", input_format) or _asks_for_csv(
            format, ciphertext, shared_secret
        ):
            _refuse_with_ids({"-n": count, "--format": format})
            listed = ListedRun(run, rejects)
            rows = Listing(source, Items("public", chosen), listed.rejects, input_format)
            listed.encaps(rows, ciphertext, shared_secret)
            listed.conclude(rows.name)
        else:
            _refuse_without_ids(rejects)
            keys = run.read(source, scheme=chosen, kind="public", format=input_format)
            run.encaps(keys, count, ciphertext, shared_secret)


DECAPS_EXAMPLES = examples(
    "tensorkem decaps --secret sk.pem --ciphertext ct.bin",
    "cat ct.hex | tensorkem decaps --secret sk.pem --ciphertext - --shared-secret ss.npy",
)


def decaps(
    secret: Annotated[
        str, typer.Option(metavar="PATH", help="One private key, or one for each ciphertext or id.")
    ],
    ciphertext: Annotated[str, typer.Option(metavar="FILE", help="The ciphertexts.")],
    shared_secret: _SharedSecret = None,
    rejects: RejectsFile = None,
    scheme: SchemeName = None,
    password_file: PasswordFile = None,
    secret_format: InputFormatOption = None,
    ciphertext_format: InputFormatOption = None,
    format: _Format = None,
    force: Force = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Recover the shared secret of each ciphertext.

    A wrong key or a damaged ciphertext is no error: it gives a different secret.
    """
    from ..recipients.cells import Items
    from ..recipients.listing import Listing, has_ids
    from .listed import ListedRun
    from .pipelines import Run

    password = cache(partial(existing_password, password_file))
    with Run(device, format, force, as_json, [secret, ciphertext, password_file]) as run:
        sk, ct, chosen = run.open_keys(secret), run.open_keys(ciphertext), scheme_named(scheme)
        if (
            has_ids(sk, "secret", secret_format)
            or has_ids(ct, "ciphertext", ciphertext_format)
            or _asks_for_csv(format, shared_secret)
        ):
            _refuse_with_ids({"--format": format})
            listed = ListedRun(run, rejects)
            ring = listed.private_keys(sk, Items("secret", chosen, password), secret_format)
            rows = Listing(ct, Items("ciphertext", ring.scheme), listed.rejects, ciphertext_format)
            listed.decaps(ring, rows, shared_secret)
            listed.conclude(rows.name)
        else:
            _refuse_without_ids(rejects)
            keys = run.read(
                sk, scheme=chosen, kind="secret", password=password, format=secret_format
            )
            items = run.read(ct, scheme=keys.scheme, kind="ciphertext", format=ciphertext_format)
            run.decaps(keys, items, shared_secret)


CONVERT_EXAMPLES = examples(
    "tensorkem convert sk.pem sk.der",
    "tensorkem convert sk.pem pk.pem --public",
    "tensorkem convert sk.pem for-java.pem --form expanded",
    "tensorkem convert pk.hex pk.pem --scheme ML-KEM-768",
    "tensorkem convert ct.npy ct.hex --scheme ML-KEM-768 --kind ciphertext",
)


def convert(
    source: Annotated[
        str, typer.Argument(metavar="IN", help="The file to read; - is standard input.")
    ],
    target: Annotated[
        str, typer.Argument(metavar="OUT", help="The file to write; - is standard output.")
    ],
    scheme: SchemeName = None,
    kind: Annotated[Kind | None, typer.Option(help="What IN holds; by default, keys.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Write only the public keys.")] = False,
    password_file: PasswordFile = None,
    encrypt: _Encrypt = False,
    new_password_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Holds the password of OUT; by default that of IN."),
    ] = None,
    decrypt: Annotated[
        bool, typer.Option("--decrypt", help="Write an encrypted key without its password.")
    ] = False,
    form: _Form = None,
    input_format: InputFormatOption = None,
    format: _Format = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Check keys, and write them in the format of OUT's extension.

    An encrypted key keeps its password, unless it is given a new one or --decrypt.
    """
    from ..recipients.listing import COLUMNS, has_ids
    from .pipelines import Run

    encrypt |= new_password_file is not None
    if encrypt and decrypt:
        raise typer.BadParameter("--decrypt removes the password, so no new one can be given")
    if public and kind in (Kind.ciphertext, Kind.shared):
        raise typer.BadParameter("--public is for keys")
    old = cache(partial(existing_password, password_file))
    new = partial(new_password, new_password_file or password_file) if encrypt else None
    with Run("cpu", format, force, as_json, [source, password_file, new_password_file]) as run:
        options = {"kind": _value(kind), "password": old, "format": input_format}
        file = run.open(source)
        if any(has_ids(file, each, input_format) for each in COLUMNS):
            raise ValueError(f"{file.name}: has rows with ids, and convert takes only key files")
        reader = run.read(file, scheme=scheme_named(scheme), verify=True, **options)
        run.convert(reader, target, public, new, None if decrypt else old, _value(form))
