"""Refuses, before anything is timed, what `bench` would ignore or could not do."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import typer

from .. import registry
from ..bench.workload import KEM_OPERATIONS, Keys, Workload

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


def _obstacle(work: Workload) -> str:
    """Why its scheme cannot do a workload; empty if it can."""
    scheme = registry.scheme(work.scheme)
    if work.operation not in KEM_OPERATIONS:
        return "" if scheme.has_encryption_layer else f"{scheme.name} has no encryption layer"
    if work.keys in (Keys.ONE, Keys.UNPREPARED) and 0 < scheme.key_uses < work.batch:
        return f"one {scheme.name} key may serve at most {scheme.key_uses} items"
    return ""


def _keys_obstacle(work: Workload) -> str:
    return "" if work.exists else f"{work.operation} takes no --keys {work.keys}"


def search_obstacle(scheme: registry.Scheme) -> str:
    return "" if scheme.has_seed_search else f"{scheme.name} has no seed search"


def possible(asked: Sequence[T], obstacle: Callable[[T], str], may_leave_out: bool) -> list[T]:
    """Those without an obstacle. The others are refused, or left out aloud."""
    for cause in dict.fromkeys(filter(None, map(obstacle, asked))):
        if not may_leave_out:
            raise typer.BadParameter(cause)
        print(f"left out: {cause}", file=sys.stderr)
    return [each for each in asked if not obstacle(each)]


def possible_workloads(asked: Sequence[Workload], of_all: bool, with_peer: bool) -> list[Workload]:
    """A scheme that was named must be able, and a peer must have something to do."""
    if with_peer and not any(work.has_peers for work in asked):
        raise typer.BadParameter("--peer needs distinct keys, and keygen, encaps or decaps")
    able = possible(asked, _obstacle, of_all)
    return possible(able, _keys_obstacle, any(work.exists for work in able))
