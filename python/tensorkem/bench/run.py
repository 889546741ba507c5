"""Runs a workload beside its peers."""

from collections.abc import Sequence

from ..harness.peers import SharedLibrary, cryptography_trial
from .timing import Trial, time_trials
from .trials import own_trial
from .workload import Result, Workload


def measure(work: Workload, seconds: float, peers: Sequence[SharedLibrary] = ()) -> list[Result]:
    """Our result first, then those of the peers that can do the same work."""
    on_cpu = work.device.startswith("cpu")
    rivals: list[Trial] = []
    if work.has_peers:
        found = [peer.trial(work) for peer in peers]
        rivals = list(filter(None, [*found, cryptography_trial(work) if on_cpu else None]))
    # A peer has one thread, so on the CPU it is compared with one of ours.
    alone = [work._replace(threads=1)] if rivals and on_cpu and work.threads != 1 else []
    results = time_trials([*map(own_trial, [work, *alone]), *rivals], seconds)
    ours = results[len(alone)].per_second
    theirs = results[1 + len(alone) :]
    return [results[0], *(each._replace(our_lead=ours / each.per_second) for each in theirs)]
