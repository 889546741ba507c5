"""The options and the client of the commands that call the service."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .common import needs_extra, usage_errors

if TYPE_CHECKING:
    from ..service.client import Client

ServiceCa = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The service's certificate authority; by default the usual public ones.",
    ),
]
Certificate = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A client certificate, for mutual TLS with the service."),
]
CertificateKey = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The private key of --certificate.")
]


def service_client(address: str, **options: Any) -> "Client":
    """Its token comes from the environment, never from the command line."""
    with needs_extra("client"):
        from ..service.client import Client
    if not (token := os.environ.get("TENSORKEM_TOKEN")):
        raise typer.BadParameter("--service needs a token in TENSORKEM_TOKEN")
    with usage_errors():
        return Client(address, token, **options)
