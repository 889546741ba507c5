"""Refuses, before anything is timed, what `bench` would ignore or could not do."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import typer

from .. import registry
from ..bench.workload import Keys, Operation, Workload

T = TypeVar("T")

# The options that each mode takes. It takes several values of those with a star.
_TAKEN = {
    "--report": "NAME* --device* --batch --threads --seconds",
    "--service --hpke": "NAME --device --batch --seconds --workers --table-rows",
    "--service": "NAME --device --batch --seconds --workers --overload",
    "--hpke": "NAME* --device* --batch --threads --seconds",
    "--search": "NAME* --device* --batch* --threads --seconds --distance*",
    "--refresh": "NAME --device --broker",
    "--products": "--device* --batch* --threads --seconds --keys* --method* --n*",
    "": "NAME* --device* --batch* --threads --seconds --keys* --method* --op* --memory* --peer* "
    "--table-rows --no-queue",
}


def check_options(flags: Sequence[str], given: Mapping[str, object]) -> None:
    """`flags` choose the mode. An option that was not given has None or False."""
    if (mode := " ".join(flags)) not in _TAKEN:
        raise typer.BadParameter(f"{' and '.join(flags)} do not go together")
    for option, value in given.items():
        if value is None or value is False:
            continue
        takers = [each for each in _TAKEN if option in _TAKEN[each].replace("*", "").split()]
        if mode not in takers:
            cause = f"{mode} takes no {option}" if mode else f"{option} needs {takers[-1]}"
            raise typer.BadParameter(cause)
        if isinstance(value, list) and len(value) > 1 and f"{option}*" not in _TAKEN[mode]:
            raise typer.BadParameter(f"{mode} takes only one {option}")


def obstacle(work: Workload) -> str:
    """Why its scheme cannot do a workload; empty if it can."""
    scheme = registry.scheme(work.scheme)
    if work.operation not in (Operation.KEYGEN, Operation.ENCAPS, Operation.DECAPS):
        return "" if scheme.has_encryption_layer else f"{scheme.name} has no encryption layer"
    if work.keys in (Keys.ONE, Keys.UNPREPARED) and 0 < scheme.key_uses < work.batch:
        return f"one {scheme.name} key may serve at most {scheme.key_uses} items"
    return ""


def search_obstacle(scheme: registry.Scheme) -> str:
    return "" if scheme.has_seed_search else f"{scheme.name} has no seed search"


def possible(asked: Sequence[T], obstacle: Callable[[T], str], of_all_schemes: bool) -> list[T]:
    """A scheme that was named must be able. Of all schemes, the others are left out, aloud."""
    for cause in dict.fromkeys(filter(None, map(obstacle, asked))):
        if not of_all_schemes:
            raise typer.BadParameter(cause)
        print(f"left out: {cause}", file=sys.stderr)
    return [each for each in asked if not obstacle(each)]
