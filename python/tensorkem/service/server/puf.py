"""Authentication by PUF. A gateway relays its device's messages, and gets the session key."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field

from ...puf import Attempt, Enrolment, Hello, RefusedError
from ..model import Code, PufReply, ServiceError
from ..store.accounts import Caller
from .core import Core
from .searches import Searches
from .telemetry import PUF_OUTCOMES, log

_MOST_ATTEMPTS = 8192
_MOST_FOR_A_TOKEN = 1024
_ID_BYTES = 16
_MOST_CELLS = 1 << 20  # Every attempt unpacks its device's enrolment.


@dataclass
class _Open:
    attempt: Attempt
    hello: Hello
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


def _checked_id(device: bytes) -> bytes:
    if len(device) != _ID_BYTES:
        raise ServiceError(Code.INVALID_ARGUMENT, f"id: expected 16 bytes, got {len(device)}")
    return device


class Authenticator:
    """Open attempts live in one worker's memory."""

    def __init__(self, core: Core) -> None:
        self._core, self._devices = core, core.store.devices
        self._searches = Searches(core.settings, core.engine)
        self._open: dict[str, dict[str, _Open]] = {}  # By token, and by attempt.

    async def enroll(self, caller: Caller, id: bytes, enrolment: bytes) -> PufReply:
        caller.require("enroll")
        try:
            image = await self._core.query(
                lambda: Enrolment.from_bytes(enrolment, max_cells=_MOST_CELLS)
            )
        except ValueError as error:
            raise ServiceError(Code.INVALID_ARGUMENT, f"enrolment: {error}") from None
        await self._core.query(self._devices.enroll, caller, _checked_id(id), image)
        return PufReply()

    async def forget(self, caller: Caller, id: bytes) -> PufReply:
        caller.require("enroll")
        await self._core.query(self._devices.forget, caller, _checked_id(id))
        return PufReply()

    async def step(self, caller: Caller, name: str, message: bytes, attempt: str = "") -> PufReply:
        """Every failure of the protocol looks the same from outside; the log has the cause."""
        caller.require("authenticate", name)
        self._core.limits.check_rate(caller.tenant, 1)
        try:
            if not attempt:
                return await self._begin(caller, name, message)
            if (found := self._open.get(caller.token_id, {}).get(attempt)) is None:
                raise RefusedError("the attempt is unknown, or has ended")
            async with found.lock:
                return await self._continue(caller, attempt, found, message)
        except RefusedError as error:
            self._open.get(caller.token_id, {}).pop(attempt, None)
            PUF_OUTCOMES.labels("refused").inc()
            log.info("a PUF attempt through token %s was refused: %s", caller.token_id, error)
            raise ServiceError(Code.PERMISSION_DENIED, "the attempt is refused") from None

    def drop_lapsed(self) -> None:
        now = time.time()
        self._open = {
            token: left
            for token, own in self._open.items()
            if (left := {name: each for name, each in own.items() if now <= each.attempt.deadline})
        }

    async def _begin(self, caller: Caller, name: str, message: bytes) -> PufReply:
        hello = Hello.parse(message)
        caller.require("authenticate", f"gateway-{hello.gateway.hex()}")
        own, total = len(self._open.get(caller.token_id, ())), sum(map(len, self._open.values()))
        if own >= _MOST_FOR_A_TOKEN or total >= _MOST_ATTEMPTS:
            raise ServiceError(Code.RESOURCE_EXHAUSTED, "too many attempts are open")
        key = await self._core.usable_key(caller, name, hello.key_version)
        if (key.scheme, key.version) != (hello.scheme, hello.key_version):
            raise RefusedError(f"the hello does not suit the key {name}")
        attempt = await self._core.query(
            self._devices.open, caller.tenant, message, hello.id, hello.gateway, key
        )
        identifier = secrets.token_hex(16)
        self._open.setdefault(caller.token_id, {})[identifier] = _Open(attempt, hello)
        return PufReply(identifier, attempt.challenge)

    async def _continue(self, caller: Caller, name: str, found: _Open, message: bytes) -> PufReply:
        attempt, place = found.attempt, (caller.tenant, found.hello.id, found.hello.gateway)
        if attempt.awaits == "answer":
            query = attempt.take_answer(message)
            await self._core.query(self._devices.count_failure, *place)
            return PufReply(
                name, attempt.take_result(await self._searches.submit(caller.token_id, query))
            )
        if attempt.awaits == "proof" and message == attempt.answer:
            return PufReply(name, attempt.test)
        session_key = attempt.take_proof(message)
        distance = int.from_bytes(attempt.flipped).bit_count()
        self._open.get(caller.token_id, {}).pop(name, None)
        await self._core.query(self._devices.accept, *place, attempt)
        PUF_OUTCOMES.labels("authenticated").inc()
        log.info("device %s was authenticated, at distance %d", found.hello.id.hex(), distance)
        return PufReply(name, session_key=session_key)
