"""`register`: gives the service the keys that `seal --to` would read."""

from typing import Annotated

import typer

from .. import _suites
from .common import AsJson, examples
from .connecting import Certificate, CertificateKey, ServiceCa, service_client
from .options import Force, InputFormatOption, RejectsFile, SchemeName, scheme_named

EXAMPLES = examples(
    "tensorkem register --public fleet.csv --service 127.0.0.1:8751",
    "tensorkem register --public certificates/ --service HOST:8751 --replace --rejects bad.csv",
)


def register(
    public: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="A CSV with id and public_key, a folder, a bundle or a key file."
        ),
    ],
    service: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The service's gRPC, with $TENSORKEM_TOKEN.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Give ids that have another key the new one.")
    ] = False,
    rejects: RejectsFile = None,
    scheme: SchemeName = None,
    input_format: InputFormatOption = None,
    service_ca: ServiceCa = None,
    certificate: Certificate = None,
    key: CertificateKey = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Register public keys with the service, each under its id."""
    from ..recipients.cells import Items
    from ..recipients.listing import Listing
    from ..service.model import ServiceError
    from .listed import ListedRun
    from .pipelines import Run

    items = Items("public", scheme_named(scheme), usual=_suites.KEMS)
    client = service_client(service, ca=service_ca, certificate=certificate, key=key)
    with client, Run("cpu", None, force, as_json, [public, service_ca, certificate, key]) as run:
        listed = ListedRun(run, rejects)
        keys = Listing(run.open_keys(public), items, listed.rejects, input_format)
        try:
            if keys.first:
                listed.register(client, keys, replace)
        except (ServiceError, ValueError) as error:
            cause = str(error).replace("give replace", "give --replace")
            kept = f" (at least {listed.count:,} are registered, and may be sent again)"
            raise RuntimeError(cause + kept * bool(listed.count)) from None
        run.summary["count"] = listed.count
        listed.conclude(keys.name)
