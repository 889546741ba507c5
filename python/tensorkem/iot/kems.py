"""Where a node's KEM work is done: on a device of its own, or by the service."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .._call import Array
from ..kem import KEM
from ..service.model import Code, ServiceError
from .symmetric import unstacked

if TYPE_CHECKING:
    from ..service.client import Client

T = TypeVar("T")
KeyPair = tuple[bytes, Any]
"""A public key, and a handle on its secret key."""


class Encapsulations(NamedTuple):
    ciphertexts: Array
    secrets: Array
    status: Array
    """Not 0 for an invalid key."""


class Kems(Protocol):
    """A failed item's result is None. A `RuntimeError` means that all may be tried again later."""

    is_remote: bool
    """Whether a call may wait for a network."""

    def encapsulate(self, public_keys: Array) -> Encapsulations: ...
    def decapsulate(self, handles: Sequence[Any], cts: Sequence[bytes]) -> list[bytes | None]: ...
    def new_keys(self, count: int) -> list[KeyPair]: ...
    def works(self, handle: Any) -> bool: ...
    def destroy_before(self, handle: Any) -> None: ...


def _unless_failed(status: Any, results: Iterable[T]) -> list[T | None]:
    return [None if failed else each for failed, each in zip(status.tolist(), results, strict=True)]


class LocalKems:
    """A handle is the secret key itself, which goes with the last offer that has it."""

    is_remote = False

    def __init__(self, kem: KEM, random: Callable[[int], bytes] = os.urandom) -> None:
        self._kem, self._random = kem, random

    def encapsulate(self, public_keys: Array) -> Encapsulations:
        status = np.zeros(len(public_keys), np.uint8)
        coins = self._coins(len(status), self._kem.encaps_coin_bytes)
        return Encapsulations(*self._kem.encaps(public_keys, coins=coins, status=status), status)

    def decapsulate(self, handles: Sequence[Any], cts: Sequence[bytes]) -> list[bytes | None]:
        status = np.zeros(len(cts), np.uint8)
        keys = handles[0] if all(handle is handles[0] for handle in handles) else handles
        return _unless_failed(status, unstacked(self._kem.decaps(keys, cts, status=status)))

    def new_keys(self, count: int) -> list[KeyPair]:
        pk, sk = self._kem.keygen(coins=self._coins(count, self._kem.keygen_coin_bytes))
        return list(zip(unstacked(pk), unstacked(sk), strict=True))

    def works(self, handle: Any) -> bool:
        return True

    def destroy_before(self, handle: Any) -> None:
        """Nothing holds the earlier keys any more."""

    def _coins(self, count: int, width: int) -> Any:
        return np.frombuffer(self._random(count * width), np.uint8).reshape(count, width)


class ServiceKems:
    """For a gateway. A handle is a version of the stored key `name`.

    The service rotates no key that lacks an enabled version. So there is a spare one, which is
    never offered: an operator who destroys only the version in use then gets a new one.
    """

    is_remote = True

    def __init__(self, client: "Client", scheme: str, name: str) -> None:
        self._client, self._scheme, self._name = client, scheme, name
        self._spare = self._cleared_below = 0

    def encapsulate(self, public_keys: Array) -> Encapsulations:
        batch = self._client.encapsulate_to(public_keys, self._scheme)
        return Encapsulations(batch.ciphertexts, batch.shared_secrets, batch.statuses)

    def decapsulate(self, handles: Sequence[Any], cts: Sequence[bytes]) -> list[bytes | None]:
        secrets: list[bytes | None] = []
        for version, group in itertools.groupby(zip(handles, cts, strict=True), lambda p: p[0]):
            items = [ct for _, ct in group]
            try:
                batch = self._client.decapsulate(self._name, items, version=version)
                secrets += _unless_failed(batch.statuses, map(bytes, batch.shared_secrets))
            except ServiceError as error:
                if error.code not in (Code.FAILED_PRECONDITION, Code.NOT_FOUND):
                    raise
                secrets += [None] * len(items)  # That version is gone, and waiting will not help.
        return secrets

    def new_keys(self, count: int) -> list[KeyPair]:
        if not (self._spare and self.works(self._spare)):
            self._spare = self._next_version()[1]
        return [self._next_version() for _ in range(count)]

    def works(self, handle: Any) -> bool:
        try:
            return self._client.get_key(self._name, handle).state == "enabled"
        except ServiceError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            return False

    def destroy_before(self, handle: Any) -> None:
        """Also those that an earlier run of the gateway has left."""
        for version in sorted(self._alive_before(handle)):
            if version != self._spare:
                self._client.destroy_key(self._name, version)
        self._cleared_below = handle

    def _alive_before(self, version: int) -> Iterator[int]:
        """It looks past a destroyed version, which may be an operator's doing."""
        key = self._client.get_key(self._name, version)
        while key.previous_version and key.previous_version >= self._cleared_below:
            key = self._client.get_key(self._name, key.previous_version)
            if key.state in ("enabled", "disabled"):
                yield key.version

    def _next_version(self) -> KeyPair:
        try:
            key = self._client.rotate_key(self._name)
        except ServiceError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            key = self._client.create_key(self._name, self._scheme)
        if key.scheme != self._scheme:
            raise ValueError(f"the service's key {key.name} is of {key.scheme}, not {self._scheme}")
        return key.public_key, key.version
