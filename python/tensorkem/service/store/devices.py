"""PUF enrolments. Each is a clone of its device: it is sealed, and no request reads it back."""

import time
import uuid
from typing import Any

import sqlalchemy as sql

from ...puf import Attempt, Enrolment, RefusedError, back_off_seconds
from ...puf.protocol import LONGEST_BACK_OFF
from ..model import Code, ServiceError
from .accounts import Caller
from .database import Database, record
from .tables import devices
from .vault import Vault

_RECORD_VERSION = 1
_MOST_GATEWAYS = 64  # Whose failures are remembered, for one device.


def _name(device: bytes) -> str:
    """No key has a slash in its name, so a sealed device never opens as a key."""
    return f"puf/{device.hex()}"


def _find(connection: sql.Connection, tenant: str, device: bytes, lock: bool = True) -> Any:
    query = devices.select().filter_by(tenant=tenant, name=_name(device))
    if (row := connection.execute(query.with_for_update() if lock else query).first()) is None:
        raise RefusedError("the device is not enrolled")
    return row


def _failures(row: Any, gateway: bytes) -> int:
    count, latest = row.failures.get(gateway.hex(), (0, 0))
    if time.time() < latest + back_off_seconds(count):
        raise RefusedError(f"backing off after {count} failures")
    return int(count)


class Devices:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    def enroll(self, caller: Caller, device: bytes, enrolment: Enrolment) -> None:
        place = {"tenant": caller.tenant, "name": _name(device), "version": _RECORD_VERSION}
        with self._database.writing() as connection:
            sealed = self._seal(connection, caller.tenant, device, enrolment)
            try:
                new = devices.insert().values(id=uuid.uuid4().hex, failures={}, **place, **sealed)
                connection.execute(new)
            except sql.exc.IntegrityError:
                raise ServiceError(Code.ALREADY_EXISTS, "the device is enrolled already") from None
            record(connection, caller.tenant, caller.token_id, "enrolled", _name(device))

    def forget(self, caller: Caller, device: bytes) -> None:
        remove = devices.delete().filter_by(tenant=caller.tenant, name=_name(device))
        with self._database.writing() as connection:
            if not connection.execute(remove).rowcount:
                raise ServiceError(Code.NOT_FOUND, "the device is not enrolled")
            record(connection, caller.tenant, caller.token_id, "forgot", _name(device))
        self._database.forget_old_pages()

    def open(self, tenant: str, hello: bytes, device: bytes, gateway: bytes, key: Any) -> Attempt:
        with self._database.reading() as connection:
            row = _find(connection, tenant, device, lock=False)
        _failures(row, gateway)
        enrolment = Enrolment.from_bytes(self._vault.unseal_latest(row))
        return Attempt.open(hello, self._vault.unseal_latest(key), enrolment)

    def count_failure(self, tenant: str, device: bytes, gateway: bytes) -> None:
        """Before the search, so that a crash cannot make a guess free."""
        with self._database.writing() as connection:
            row = _find(connection, tenant, device)
            failures = row.failures | {gateway.hex(): [_failures(row, gateway) + 1, time.time()]}
            if len(failures) > _MOST_GATEWAYS:  # Else these would lock the others out for good.
                recent = time.time() - LONGEST_BACK_OFF
                failures = {name: each for name, each in failures.items() if each[1] > recent}
            if len(failures) > _MOST_GATEWAYS:
                raise RefusedError("too many gateways have failed for this device")
            connection.execute(devices.update().filter_by(id=row.id).values(failures=failures))

    def accept(self, tenant: str, device: bytes, gateway: bytes, attempt: Attempt) -> None:
        """After the proof: clears the gateway's failures, and counts the cells that flipped."""
        with self._database.writing() as connection:
            self._vault.current(connection)  # A rotation takes its locks in this order too.
            row = _find(connection, tenant, device)
            enrolment = attempt.recorded_in(Enrolment.from_bytes(self._vault.unseal(row)))
            failures = {name: each for name, each in row.failures.items() if name != gateway.hex()}
            sealed = self._seal(connection, tenant, device, enrolment)
            change = devices.update().filter_by(id=row.id)
            connection.execute(change.values(failures=failures, **sealed))

    def _seal(
        self, connection: sql.Connection, tenant: str, device: bytes, enrolment: Enrolment
    ) -> dict[str, Any]:
        secret = enrolment.to_bytes()
        return self._vault.seal(connection, secret, tenant, _name(device), _RECORD_VERSION)
