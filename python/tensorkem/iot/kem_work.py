"""A node's KEM work: who waits for it, its batches, and the gateway's key pair in mode 2."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any, Protocol, TypeVar

from . import policy, symmetric
from .kems import Kems, KeyPair
from .policy import NEVER, Policy
from .reports import Reports
from .roles import Holder, Maker, Peer
from .timers import Timers
from .wire import HEADER_BYTES, NONCE_BYTES, OFFER_START, TAG_BYTES

T = TypeVar("T")
BATCH = 8192
_RETRY_SECONDS = 60


class Client(Protocol):
    """What the work needs of its node."""

    policy: Policy
    reports: Reports
    timers: Timers
    to_encapsulate: dict[Maker, None]
    to_decapsulate: dict[Holder, None]
    to_offer: dict[Holder, None]
    outbox: deque[tuple[bytes, bytes]]


class KemWork:
    """A round is a generator, which yields while the `executor`, if there is one, runs a call.

    The node goes on meanwhile, so a peer stays in its queue until its result is in, and may by
    then have been revoked or have had another offer.
    """

    def __init__(
        self,
        node: Client,
        kems: Kems,
        advance: Callable[[Peer, float], None],
        peers: Callable[[], Iterable[Peer]],
        rotate_at: float,
    ) -> None:
        self._node, self.kems, self._advance, self._peers = node, kems, advance, peers
        self._now = -NEVER
        self.executor: Executor | None = None
        self._round: Iterator[bool] | None = None
        self._shared_key: KeyPair | None = None
        self._rotate_at = rotate_at
        self._retire_at = NEVER

    @property
    def is_waiting(self) -> bool:
        """For a call in the executor."""
        return self._round is not None

    def advance(self, now: float) -> None:
        self._now = now
        started, self._round = self._round or self._new_round(), None
        if next(started, False):
            self._round = started

    def _new_round(self) -> Iterator[bool]:
        if self._node.to_encapsulate:
            yield from self._encapsulate()
        if self._node.to_decapsulate:
            yield from self._decapsulate()
        if self._now >= self._rotate_at:
            yield from self._rotate()
        if self._shared_key and self._now >= self._retire_at and not self._node.to_decapsulate:
            self._retire_at = self._now + _RETRY_SECONDS
            yield from self._call(self.kems.destroy_before, self._shared_key[1])
            self._retire_at = NEVER
        if self._node.to_offer:
            yield from self._offer()

    def _call(self, function: Callable[..., T], *arguments: Any) -> Generator[bool, None, T]:
        if self.executor is None:
            return function(*arguments)
        future = self.executor.submit(function, *arguments)
        while not future.done():
            yield True
        return future.result()

    def _encapsulate(self) -> Iterator[bool]:
        node, queue = self._node, self._node.to_encapsulate
        makers = list(itertools.islice(queue, BATCH))
        offers, links = [maker.offer for maker in makers], [maker.link for maker in makers]
        rows = symmetric.stacked(offers)
        epochs, offered = rows[:, 2:HEADER_BYTES], rows[:, OFFER_START:-TAG_BYTES]
        made = yield from self._call(self.kems.encapsulate, offered[:, NONCE_BYTES:])
        keys, materials = symmetric.agree(links, epochs, offered, made.ciphertexts, made.secrets)
        if made.secrets.flags.writeable:
            made.secrets.fill(0)

        now, again = self._now, self._now + policy.pause_after(0)
        answered, sent = [], []
        results = zip(makers, offers, keys, materials, made.status.tolist(), strict=True)
        for maker, offer, key, material, is_invalid in results:
            if maker.offer != offer or queue.pop(maker, True):
                continue
            if is_invalid:
                maker.offer = b""
                node.reports.counts["invalid keys"] += 1
                self._advance(maker, now)
            else:
                maker.sent_key(key, material, now, again)
                answered.append(maker)
                sent.append((maker.sensor, key))
        node.timers.set_all(answered, again)
        node.outbox.extend(sent)

    def _decapsulate(self) -> Iterator[bool]:
        node, queue = self._node, self._node.to_decapsulate
        holders = list(itertools.islice(queue, BATCH))
        offers = [holder.offer for holder in holders if holder.offer]
        ciphertexts = [holder.ciphertext for holder in holders]
        handles = [offer.secret for offer in offers]
        secrets = yield from self._call(self.kems.decapsulate, handles, ciphertexts)
        shared = self._shared_key
        if None in secrets and shared and not (yield from self._call(self.kems.works, shared[1])):
            node.reports.warn(self._now, "the gateway's key pair was disabled or destroyed")
            self._shared_key, self._rotate_at = None, self._now
        node.reports.counts["refused ciphertexts"] += secrets.count(None)

        materials: dict[Holder, bytes] = {}
        items = zip(holders, offers, ciphertexts, secrets, strict=True)
        if good := [
            (holder, holder.link, offer.epoch, offer.nonce + offer.public_key, ciphertext, secret)
            for holder, offer, ciphertext, secret in items
            if secret and holder in queue
        ]:
            served, links, *columns = zip(*good, strict=True)
            _, made = symmetric.agree(links, *map(symmetric.stacked, columns))
            materials = dict(zip(served, made, strict=True))
        for holder in holders:
            if not queue.pop(holder, True):
                holder.decapsulated(materials.get(holder), self._now)
                self._advance(holder, self._now)

    def _offer(self) -> Iterator[bool]:
        queue, shared = self._node.to_offer, self._shared_key
        holders = list(itertools.islice(queue, BATCH))
        if shared:
            pairs = [shared] * len(holders)
        else:
            pairs = yield from self._call(self.kems.new_keys, len(holders))
        for holder, pair in zip(holders, pairs, strict=True):
            if not queue.pop(holder, True):
                holder.open_offer(*pair, self._now)
                self._advance(holder, self._now)

    def _rotate(self) -> Iterator[bool]:
        """A failure is tried again later, and meanwhile the key in hand goes on serving."""
        self._rotate_at = self._now + _RETRY_SECONDS * bool(self._shared_key)
        (self._shared_key,) = yield from self._call(self.kems.new_keys, 1)
        self._rotate_at = self._now + self._node.policy.rotate_seconds
        self._retire_at = self._now + self._node.policy.retire_seconds
        for peer in self._peers():
            if isinstance(peer, Holder):
                peer.replace_offer(self._now)
