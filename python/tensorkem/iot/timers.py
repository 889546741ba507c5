"""When each peer next needs attention, and how many may have it at once."""

import heapq
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator

from .policy import MOST_UNANSWERED, NEVER
from .roles import Peer


class Timers:
    """A peer has one time, its `wake`. Those of a batch share theirs, and an entry in the heap.

    What peers start by themselves is paced by the answers. Only so many may await theirs, each
    until its handshake ends or `patience` runs out.
    """

    def __init__(self, starts_per_second: float) -> None:
        self._patience = MOST_UNANSWERED / starts_per_second
        self._times: list[float] = []
        self._waiting: dict[float, list[Peer]] = {}  # With some whose time has since changed.
        self._due: deque[Peer] = deque()
        self._unanswered: OrderedDict[Peer, float] = OrderedDict()

    def set(self, peer: Peer, when: float) -> None:
        if when != peer.wake:
            peer.wake = when
            if when != NEVER:
                self._at(when).append(peer)

    def set_all(self, peers: Iterable[Peer], when: float) -> None:
        """Leaves those that have an earlier time."""
        waiting = self._at(when)
        for peer in peers:
            if when < peer.wake:
                peer.wake = when
                waiting.append(peer)

    def take(self, now: float) -> Iterator[Peer]:
        """Gives those that are due, for as long as there is room for their messages."""
        while self.are_due(now):
            if (peer := self._due.popleft()).wake <= now:
                peer.wake = NEVER
                yield peer

    def are_due(self, now: float) -> bool:
        while not self._due and self._times and self._times[0] <= now:
            when = heapq.heappop(self._times)
            self._due.extend([peer for peer in self._waiting.pop(when) if peer.wake == when])
        while self._due and len(self._unanswered) >= MOST_UNANSWERED:
            if next(iter(self._unanswered.values())) > now:
                return False
            self._unanswered.popitem(last=False)
        return bool(self._due)

    def started(self, peer: Peer, now: float) -> None:
        self._unanswered.pop(peer, None)
        self._unanswered[peer] = now + self._patience

    def answered(self, peer: Peer) -> None:
        self._unanswered.pop(peer, None)

    def _at(self, when: float) -> list[Peer]:
        if (waiting := self._waiting.get(when)) is None:
            waiting = self._waiting[when] = []
            heapq.heappush(self._times, when)
        return waiting
