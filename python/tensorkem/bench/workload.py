"""What is measured, and the figures that come of it. This module imports no NumPy."""

from enum import StrEnum
from typing import Any, NamedTuple

from ..registry import Scheme

TABLE_ROWS = 100_000


class Operation(StrEnum):
    KEYGEN = "keygen"
    ENCAPS = "encaps"
    DECAPS = "decaps"
    PKE_KEYGEN = "pke-keygen"
    ENCRYPT = "encrypt"
    DECRYPT = "decrypt"


KEM_OPERATIONS = Operation.KEYGEN, Operation.ENCAPS, Operation.DECAPS


class Memory(StrEnum):
    DEVICE = "device"
    PINNED = "pinned"
    PAGEABLE = "pageable"


class Keys(StrEnum):
    DISTINCT = "distinct"
    ONE = "one"
    TABLE = "table"
    UNPREPARED = "unprepared"


class Workload(NamedTuple):
    scheme: str
    device: str
    operation: Operation
    batch: int
    memory: Memory
    keys: Keys = Keys.DISTINCT
    table_rows: int = TABLE_ROWS
    threads: int | None = None
    queued: bool = True
    """In device memory: whether calls are queued back to back, or each is waited for."""
    method: str = "auto"

    @property
    def exists(self) -> bool:
        """Key generation takes no key, and the encryption layer has no tables."""
        if self.operation in (Operation.ENCAPS, Operation.DECAPS):
            return True
        if self.operation in (Operation.ENCRYPT, Operation.DECRYPT):
            return self.keys in (Keys.DISTINCT, Keys.ONE)
        return self.keys == Keys.DISTINCT

    @property
    def has_peers(self) -> bool:
        return self.keys == Keys.DISTINCT and self.operation in KEM_OPERATIONS


class Result(NamedTuple):
    workload: Workload
    implementation: str
    seconds: float
    """The median time of one call."""
    best_seconds: float
    samples: int
    our_lead: float | None = None
    """For a peer: our rate over its own. On the CPU, both are those of one thread."""

    @property
    def per_second(self) -> float:
        return self.workload.batch / self.seconds

    def as_json(self) -> dict[str, Any]:
        fields = self._asdict()
        workload: dict[str, Any] = fields.pop("workload")._asdict()
        if self.workload.keys != Keys.TABLE:
            del workload["table_rows"]
        workload["queued"] &= self.workload.memory == Memory.DEVICE
        return workload | fields | {"per_second": self.per_second}


def default_memory(device: str) -> Memory:
    return Memory.DEVICE if device.startswith("cuda") and "," not in device else Memory.PAGEABLE


def default_batch(scheme: Scheme, device: str) -> int:
    """262,144 on a GPU and 4096 elsewhere, and fewer with large keys or ciphertexts."""
    batch = 1 << 18 if device.startswith("cuda") else 1 << 12
    return batch >> 4 if max(scheme.public_key_bytes, scheme.ciphertext_bytes) > 4096 else batch
