"""The options of the commands that read and write key files."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..registry import Scheme
from .common import find_schemes
from .passwords import VARIABLE

InputFormat = StrEnum("InputFormat", ["pem", "der", "jwk", "npy", "hex", "b64", "bin"])

SchemeName = Annotated[
    str | None,
    typer.Option(
        "--scheme",
        metavar="NAME",
        help="By default the one that the file names, or its size shows.",
    ),
]
InputFormatOption = Annotated[
    InputFormat | None,
    typer.Option(help="The input's format; by default its content and extension decide."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
PasswordFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help=f"Its first line is the password; by default ${VARIABLE}, or a prompt."
    ),
]
RejectsFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="List bad rows in this CSV, and go on.")
]


def scheme_named(name: str | None) -> Scheme | None:
    return None if name is None else find_schemes([name], allow_all=False)[0]
