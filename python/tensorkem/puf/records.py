"""The command line's files: a device's sealed record, and a simulated device's open attempt."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..files import NewFiles
from .enrolment import Enrolment, seal, unseal
from .protocol import LIFETIME, Attempt, Hello, RefusedError, Responder, back_off_seconds

_RECORD = b"tensorkem puf record 1\n"
_STATE = b"tensorkem puf state 1\n"
_SALT_BYTES = 16
_LARGEST_FILE = 1 << 28


def _encoded(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, default=lambda data: {"hex": data.hex()}).encode()


def _decoded(data: bytes) -> Any:
    return json.loads(data, object_hook=lambda o: bytes.fromhex(o["hex"]) if "hex" in o else o)


def _content(path: Path, magic: bytes) -> bytes:
    with path.open("rb") as file:
        if file.read(len(magic)) != magic:
            raise ValueError(f"{path}: not a {magic.decode().strip()[:-2]} of version 1")
        return file.read(_LARGEST_FILE)


def _replace(path: Path, data: bytes, force: bool = True) -> None:
    with NewFiles(force) as files:
        files.create(path, secret=True).write(data)


def save_responder(path: Path, responder: Responder) -> None:
    if path.exists():
        _content(path, _STATE)  # Only an earlier state may be replaced.
    _replace(path, _STATE + _encoded(asdict(responder)))


def load_responder(path: Path) -> Responder:
    return Responder(**_decoded(_content(path, _STATE)))


@dataclass(repr=False)
class Record:
    """A device as its server knows it, with its run of failures and its one open attempt."""

    id: bytes
    scheme: str
    enrolment: Enrolment
    failures: int = 0
    failed_at: float = 0.0
    attempt: Attempt | None = None

    def challenge(self, hello: bytes, server_key: bytes, lifetime: float = LIFETIME) -> bytes:
        parsed = Hello.parse(hello)
        if (parsed.id, parsed.scheme) != (self.id, self.scheme):
            raise RefusedError("the hello names another device or scheme than the record")
        if (wait := self.failed_at + back_off_seconds(self.failures) - time.time()) > 0:
            raise RefusedError(f"{self.failures} attempts have failed: wait {wait:.1f} s")
        self.attempt = Attempt.open(hello, server_key, self.enrolment, lifetime)
        return self.attempt.challenge

    def count_failure(self) -> None:
        self.failures, self.failed_at = self.failures + 1, time.time()

    def grant(self, attempt: Attempt, proof: bytes) -> bytes:
        session_key = attempt.take_proof(proof)
        self.enrolment, self.failures, self.attempt = attempt.recorded_in(self.enrolment), 0, None
        return session_key


class RecordFile:
    """Sealed with AES-256-GCM, under a key that scrypt makes of a password."""

    def __init__(self, path: Path, password: str, salt: bytes | None = None) -> None:
        self._path, self._salt = path, salt or os.urandom(_SALT_BYTES)
        secret = password.encode(errors="surrogateescape")
        self._key = hashlib.scrypt(
            secret, salt=self._salt, n=1 << 15, r=8, p=1, maxmem=1 << 26, dklen=32
        )

    def save(self, record: Record, force: bool = True) -> None:
        attempt = record.attempt and asdict(record.attempt)
        fields = vars(record) | {"enrolment": record.enrolment.to_bytes(), "attempt": attempt}
        sealed = seal(self._key, _encoded(fields), _RECORD)
        _replace(self._path, _RECORD + self._salt + sealed, force)

    def load(self, sealed: bytes) -> Record:
        try:
            fields = _decoded(unseal(self._key, sealed, _RECORD))
        except ValueError as error:
            raise ValueError(f"{self._path}: {error}") from None
        attempt = fields["attempt"] and Attempt(**fields["attempt"])
        enrolment = Enrolment.from_bytes(fields["enrolment"])
        return Record(**fields | {"enrolment": enrolment, "attempt": attempt})


@contextmanager
def opened_record(path: Path, password: str) -> Iterator[tuple[Record, RecordFile]]:
    """Saves the record on every way out, so that a refused attempt stays used up."""
    _content(path, _RECORD)
    resolved = path.resolve()
    with resolved.with_name(f".{resolved.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        content = _content(path, _RECORD)
        file = RecordFile(path, password, content[:_SALT_BYTES])
        record = file.load(content[_SALT_BYTES:])
        try:
            yield record, file
        finally:
            file.save(record)
