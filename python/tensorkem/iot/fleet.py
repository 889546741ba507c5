"""What is provisioned, and the CSV file that holds it."""

import csv
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from .. import Scheme
from .. import scheme as find_scheme
from ..files import NewFiles

ID_BYTES = 16
PSK_BYTES = 32
_TITLE = "# tensorkem fleet 1"
_COLUMNS = ("gateway", "sensor", "mode", "scheme", "psk")


@dataclass(frozen=True, slots=True)
class Sensor:
    id: bytes
    psk: bytes = field(repr=False)
    previous_psk: bytes = field(default=b"", repr=False)
    """Accepted until a handshake has finished under `psk`."""


def _hex(row: dict[str, str], column: str, size: int) -> bytes:
    digits = re.sub(r"^0x|[-:\s]", "", row[column].strip().lower())
    if not re.fullmatch(f"[0-9a-f]{{{2 * size}}}", digits):
        raise ValueError(f"{column}: expected {2 * size} hex digits")
    return bytes.fromhex(digits)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Skips titles, comments and empty rows, and takes any usual encoding and separator."""
    with path.open("rb") as binary:
        wide = binary.read(2) in (b"\xff\xfe", b"\xfe\xff")
    with path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as file:
        header: list[str] = []
        separator = ","
        for number, line in enumerate(file, 1):
            if (title := re.search(r"# tensorkem fleet (\d+)", line)) and title[0] != _TITLE:
                raise ValueError(f"{path} is of a later tensorkem")
            if not header:
                separator = max(",;\t|", key=line.count)
            parsed = csv.reader([line[:4096]], delimiter=separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(parsed, [])]
            if not header:
                names = [cell.lower().replace(" ", "_") for cell in cells]
                header = names if set(_COLUMNS) <= set(names) else []
            elif any(cells) and not cells[0].startswith("#"):
                yield number, dict(zip(header, cells + [""] * len(header), strict=False))
    if not header:
        raise ValueError(f"{path}: no row names the columns {', '.join(_COLUMNS)}")


@dataclass(frozen=True)
class Fleet:
    """Sensors of one gateway, mode and scheme. In mode 1 the gateway makes the keys."""

    gateway: bytes
    mode: int
    scheme: Scheme
    sensors: list[Sensor] = field(repr=False)

    def __post_init__(self) -> None:
        if self.mode not in (1, 2):
            raise ValueError("mode: expected 1 or 2")
        if self.mode == 2 and self.scheme.name.startswith("eFrodo"):
            raise ValueError(f"mode 2 uses one key many times, which {self.scheme.name} forbids")

    @classmethod
    def new(cls, count: int, mode: int = 1, scheme: str = "ML-KEM-768") -> Self:
        sensors = [Sensor(os.urandom(ID_BYTES), os.urandom(PSK_BYTES)) for _ in range(count)]
        return cls(os.urandom(ID_BYTES), mode, find_scheme(scheme), sensors)

    @classmethod
    def load(cls, path: Path) -> Self:
        fleet, seen, secrets = None, set(), set()
        for number, row in _rows(path):
            try:
                mode = {"1": 1, "2": 2, "1.0": 1, "2.0": 2}.get(row["mode"], 0)
                settings = _hex(row, "gateway", ID_BYTES), mode, find_scheme(row["scheme"])
                fleet = fleet or cls(*settings, [])
                if settings != (fleet.gateway, fleet.mode, fleet.scheme):
                    raise ValueError("all rows must have the same gateway, mode and scheme")
                previous = _hex(row, "previous_psk", PSK_BYTES) if row.get("previous_psk") else b""
                sensor = Sensor(
                    _hex(row, "sensor", ID_BYTES), _hex(row, "psk", PSK_BYTES), previous
                )
                if sensor.id in seen or sensor.psk in secrets or sensor.psk == previous:
                    raise ValueError("an id or a psk is used twice")
            except ValueError as error:
                raise ValueError(f"{path}: line {number}: {error}") from None
            seen.add(sensor.id)
            secrets.add(sensor.psk)
            fleet.sensors.append(sensor)
        if fleet is None:
            raise ValueError(f"{path} lists no sensor")
        return fleet

    def save(self, path: Path, force: bool = False) -> None:
        with NewFiles(force) as files:
            file = files.create(path, secret=True)
            file.write(f"{_TITLE}\n{','.join(_COLUMNS)},previous_psk\n".encode())
            for sensor in self.sensors:
                cells = self.gateway.hex(), sensor.id.hex(), str(self.mode), self.scheme.name
                secrets = sensor.psk.hex(), sensor.previous_psk.hex()
                file.write(",".join([*cells, *secrets]).encode() + b"\n")
