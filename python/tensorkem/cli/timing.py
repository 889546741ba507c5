"""`timing`."""

import warnings
from typing import Annotated

import typer

from .. import ResearchSchemeWarning
from .common import AsJson, Device, duration_text, examples, find_schemes, print_json, print_table

EXAMPLES = examples("tensorkem timing", "tensorkem timing ML-KEM-768 --device cuda --batch 512")


def timing(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="Schemes, or 'all'; by default ML-KEM-768."),
    ] = None,
    device: Device = "cpu",
    batch: Annotated[int, typer.Option(metavar="N", min=1, max=4096, help="Items a call.")] = 8,
    seconds: Annotated[float, typer.Option(metavar="S", min=0, help="Seconds for each test.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Test whether the time of a call depends on its secrets.

    It fails if Welch's |t| passes 4.5. A pass shows only that there is no difference as large as
    the one that it calls detectable.
    """
    from ..bench.leakage import examine

    warnings.simplefilter("ignore", ResearchSchemeWarning)
    found = [
        (scheme.name, finding)
        for scheme in find_schemes(names or ["ML-KEM-768"])
        for finding in examine(scheme.name, device, batch, seconds)
    ]
    if as_json:
        print_json(
            [{"scheme": name, **each._asdict(), "leaks": each.leaks} for name, each in found]
        )
    else:
        rows = [
            [name, test, calls, f"{t:+.1f}", duration_text(call), f"{detectable * 1e9:.0f} ns"]
            for name, (test, calls, t, call, detectable) in found
        ]
        print_table(["scheme", "test", ">calls", ">t", ">call", ">detectable"], rows)
    if leaks := [f"{name} {each.test}" for name, each in found if each.leaks]:
        raise RuntimeError(f"the time differs in: {'; '.join(leaks)}")
